#include "injection/samplers/cubin_keeper.h"

#include "injection/cuda/api.h"
#include "model/limits.h"

namespace prof {

void CubinKeeper::loaded(CUcontext context, const ModuleImage& module) {
  const std::lock_guard lock(mutex_);
  if (module.cubin.empty() || kept_bytes_ + module.cubin.size() > limits::kKeptCubinBytes) return;
  if (copies_.try_emplace({context, module.id}, Copy{std::string(module.cubin)}).second)
    kept_bytes_ += module.cubin.size();
}

void CubinKeeper::unloading(CUcontext context, const ModuleImage& module) {
  const std::lock_guard lock(mutex_);
  if (const auto gone = copies_.extract({context, module.id})) kept_bytes_ -= gone.mapped().bytes.size();
}

void CubinKeeper::send_once(uint32_t checksum, Rank& rank) {
  if (const std::lock_guard lock(mutex_); !sent_.insert(checksum).second) return;
  send(checksum, rank.sink());
}

void CubinKeeper::send(uint32_t checksum, MessageSink& sink) {
  constexpr size_t kPartBytes = limits::kMessageBytes / 4;
  const std::lock_guard lock(mutex_);
  for (auto& [id, copy] : copies_) {
    CUpti_GetCubinCrcParams query{
        .size = CUpti_GetCubinCrcParamsSize, .cubinSize = copy.bytes.size(), .cubin = copy.bytes.data()};
    if (!copy.checksum && api().cuptiGetCubinCrc(&query) == CUPTI_SUCCESS)
      copy.checksum = static_cast<uint32_t>(query.cubinCrc);
    if (copy.checksum != checksum) continue;
    for (size_t offset = 0; offset < copy.bytes.size(); offset += kPartBytes)
      sink.send(CubinPart{checksum, offset, copy.bytes.substr(offset, kPartBytes)});
    return;
  }
}

}  // namespace prof

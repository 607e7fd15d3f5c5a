// This file reads and writes the counters that were sampled beside a trace.

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>

#include "base/text.h"
#include "report/store/store.h"

namespace prof {
namespace {

/// Returns a JSON array with an array for each sample: its duration, and then its values.
std::string samples_as_json(const SampleBlock& block, size_t metrics) {
  fmt::memory_buffer text;
  const auto out = std::back_inserter(text);
  for (size_t sample = 0; sample < block.durations_ns.size(); ++sample) {
    fmt::format_to(out, "{}[{}", sample == 0 ? '[' : ',', block.durations_ns[sample]);
    for (const double value : std::span(block.values).subspan(sample * metrics, metrics)) {
      constexpr double kWholeFrom = 1000;  // Smaller values keep four digits.
      if (!std::isfinite(value)) {
        fmt::format_to(out, ",null");
      } else if (std::abs(value) >= kWholeFrom) {
        fmt::format_to(out, ",{:.0f}", value);
      } else {
        fmt::format_to(out, ",{:.4g}", value);
      }
    }
    text.push_back(']');
  }
  text.push_back(']');
  return fmt::to_string(text);
}

void read_samples(const std::string& text, size_t metrics, SampleBlock& block) {
  constexpr uint64_t kLongestSampleNs = uint64_t{1} << 40;
  const auto require = [](bool condition) {
    if (!condition) throw ReportError("its counter samples are damaged");
  };
  const auto samples = nlohmann::json::parse(text, nullptr, false);
  require(samples.is_array());
  block.durations_ns.clear();
  block.values.clear();
  for (const auto& sample : samples) {
    require(sample.is_array() && sample.size() == 1 + metrics && sample[0].is_number_unsigned());
    const auto duration_ns = sample[0].get<uint64_t>();
    require(duration_ns > 0 && duration_ns <= kLongestSampleNs);
    block.durations_ns.push_back(static_cast<int64_t>(duration_ns));
    for (size_t i = 1; i <= metrics; ++i) block.values.push_back(sample[i].is_number() ? sample[i].get<double>() : NAN);
  }
}

}  // namespace

void Store::add_samples(const TracePart& part) {
  for (const GpuSamples& gpu : part.samples) {
    database_.run(
        "INSERT INTO samplers VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT (run, rank, host, pid, device) "
        "DO UPDATE SET lost_ns = max(lost_ns, excluded.lost_ns), metrics = iif(metrics = '', excluded.metrics, "
        "metrics), "
        "problem = iif(problem = '', excluded.problem, problem)",
        part.run, part.process, gpu.device, gpu.device_uuid, join(gpu.metrics, ","), gpu.interval_ns, gpu.lost_ns,
        gpu.problem);
    const int64_t id =
        database_.value("SELECT id FROM samplers WHERE run = ? AND rank = ? AND host = ? AND pid = ? AND device = ?",
                        part.run, part.process, gpu.device);
    for (const SampleBlock& block : gpu.blocks) {
      if (block.durations_ns.empty() || block.values.size() != block.durations_ns.size() * gpu.metrics.size()) continue;
      database_.run("INSERT OR IGNORE INTO sample_blocks VALUES (?, ?, ?)", id, block.start_ns,
                    samples_as_json(block, gpu.metrics.size()));
    }
  }
}

std::vector<SampledGpu> Store::sampled_gpus() {
  std::vector<SampledGpu> all;
  Query rows = database_.query(
      "SELECT id, run, rank, host, pid, device, device_uuid, metrics, interval_ns, lost_ns, problem FROM samplers "
      "ORDER BY rank, run, host, pid, device");
  SampledGpu each;
  GpuSamples& gpu = each.gpu;
  for (std::string metrics; rows.next(each.id, each.run, each.process, gpu.device, gpu.device_uuid, metrics,
                                      gpu.interval_ns, gpu.lost_ns, gpu.problem);) {
    gpu.metrics = metrics.empty() ? std::vector<std::string>() : split_list(metrics);
    all.push_back(each);
  }
  return all;
}

std::optional<SampleBlock> Store::next_samples(const SampledGpu& sampled, std::optional<int64_t> after_ns) {
  SampleBlock block;
  std::string text;
  // In a damaged report, a start that is no integer would come after itself for ever.
  const char* sql =
      "SELECT start_ns, samples FROM sample_blocks WHERE sampler = ? AND start_ns > ? AND typeof(start_ns) = 'integer' "
      "ORDER BY start_ns LIMIT 1";
  if (!database_.query(sql, sampled.id, after_ns.value_or(std::numeric_limits<int64_t>::min()))
           .next(block.start_ns, text))
    return std::nullopt;
  read_samples(text, sampled.gpu.metrics.size(), block);
  return block;
}

void Store::keep_samples_of(const std::function<bool(int)>& keep) {
  for (const SampledGpu& sampled : sampled_gpus()) {
    if (keep(sampled.process.rank)) continue;
    database_.run("DELETE FROM sample_blocks WHERE sampler = ?", sampled.id);
    // Its row still tells the others that they shared the GPU.
    database_.run("UPDATE samplers SET metrics = '', lost_ns = 0, problem = '' WHERE id = ?", sampled.id);
  }
}

void Store::add_samples_of(Store& other) {
  for (const SampledGpu& sampled : other.sampled_gpus()) {
    TracePart part{.run = sampled.run, .process = sampled.process, .samples = {sampled.gpu}};
    add_samples(part);
    for (std::optional<int64_t> after_ns; auto block = other.next_samples(sampled, after_ns);) {
      after_ns = block->start_ns;
      part.samples.front().blocks = {std::move(*block)};
      add_samples(part);
    }
  }
}

}  // namespace prof

#include "metrics/collective.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "metrics/units.h"

// docs/advice.md explains this file's thresholds to users.
namespace prof {
namespace {

/// A busy host's scheduler can delay a rank by this much, so a shorter wait is no cause for advice.
constexpr double kLeastWaitingNs = 500e3;

// A hop between two GPUs takes some microseconds, in which NVLink or InfiniBand could move some 100 KB.
constexpr double kSmallMessageBytes = 1 << 20;
constexpr double kSmallPartBytes = 128 << 10;
/// A message this many times as large as a small one comes near the links' bandwidth.
constexpr double kLargeFactor = 32;

/// This many take a tenth of a data-centre GPU's SMs, or more.
constexpr uint64_t kManyChannels = 16;

std::string format_bytes(double bytes) {
  const Scale scale("byte", bytes, Scaling::kAuto);
  return scale.format(bytes) + " " + scale.unit();
}

}  // namespace

std::optional<double> CollectiveTiming::algorithm_bandwidth() const {
  if (!traffic || !traffic->bytes || !transfer_ns || *transfer_ns <= 0) return std::nullopt;
  return 1e9 * static_cast<double>(*traffic->bytes) / *transfer_ns;
}

std::optional<double> CollectiveTiming::bus_bandwidth() const {
  if (!traffic || !traffic->bus_bytes || !transfer_ns || *transfer_ns <= 0) return std::nullopt;
  return 1e9 * *traffic->bus_bytes / *transfer_ns;
}

std::string CollectiveTiming::describe() const {
  if (!traffic) return "";
  std::string text = traffic->describe();
  if (traffic->communicator) text += fmt::format(", communicator {:016x}", *traffic->communicator);
  const auto algorithm = algorithm_bandwidth();
  if (!algorithm) return text;
  text += ": algorithm bandwidth " + format_bandwidth(*algorithm);
  if (const auto bus = bus_bandwidth()) text += ", bus bandwidth " + format_bandwidth(*bus);
  if (may_hold_waiting) return text + " or more, as the time may include waiting";
  return text + (is_from_trace ? ", in the trace" : "");
}

Advice judge_waiting(const CollectiveTiming& timing) {
  Advice advice{.evidence = "This kernel waits for other ranks, and its polling counts as instructions and traffic."};
  if (timing.may_hold_waiting || !timing.waiting_ns || !timing.transfer_ns) {
    advice.remedy = "To tell the waiting from the transfer, profile all of its ranks in lockstep, or use --trace.";
    if (timing.traffic && timing.traffic->ranks == 1) advice = {.evidence = "Its communicator has only this rank."};
    return advice;
  }
  const double waiting = *timing.waiting_ns;
  const double transfer = *timing.transfer_ns;
  const char* subject = timing.is_from_trace ? "On the trace's average rank, it" : "It";
  advice.evidence =
      waiting < 0.01 * transfer
          ? fmt::format("{} hardly waits for other ranks, and transfers for {}.", subject, format_time(transfer))
          : fmt::format("{} waits for other ranks for {}, and then transfers for {}.", subject, format_time(waiting),
                        format_time(transfer));
  if (timing.shares_gpu) {
    advice.evidence += " Ranks share a GPU, so both times include the others' turns.";
    advice.cause = "turns on a shared GPU";
  } else if (waiting >= std::max(transfer, kLeastWaitingNs) && transfer > 0) {
    advice.kind = Advice::Kind::kLimit;
    advice.remedy = "A faster network would not help. Speed up the rank that comes last.";
    advice.cause = "waiting for other ranks";
    advice.saving = waiting / transfer;
  }
  return advice;
}

std::optional<Advice> judge_message_size(const CollectiveTiming& timing) {
  if (!timing.traffic || !timing.traffic->bytes || timing.traffic->ranks == 1) return std::nullopt;
  const Traffic& traffic = *timing.traffic;
  const auto bytes = static_cast<double>(*timing.traffic->bytes);
  // These operations take a hop for each rank, which moves only that rank's part.
  const double parts = is_shared_out(traffic.operation) ? traffic.ranks.value_or(1) : 1;
  const double small = std::max(kSmallMessageBytes, parts * kSmallPartBytes);
  std::string rate;
  if (const auto bus = timing.bus_bandwidth(); bus && !timing.may_hold_waiting && !timing.shares_gpu)
    rate = fmt::format(" Its bus bandwidth is {}.", format_bandwidth(*bus));
  Advice advice;
  if (bytes < small) {
    advice = {.evidence = fmt::format("At {}, latency limits it rather than bandwidth.{}", format_bytes(bytes), rate),
              .remedy = "Send fewer, larger messages: join small buffers in one call, or use a larger batch.",
              .cause = "link latency",
              .saving = 1};
  } else if (bytes < kLargeFactor * small) {
    advice = {
        .evidence = fmt::format("At {}, both latency and bandwidth count.{}", format_bytes(bytes), rate),
        .remedy =
            "Overlap it with compute, or send fewer, larger messages (in training, larger buckets or FSDP units).",
        .cause = "link latency and bandwidth"};
  } else {
    advice = {.evidence = fmt::format("At {}, the links' bandwidth limits it.{}", format_bytes(bytes), rate),
              .remedy =
                  "Overlap it with compute, or send a narrower type. If nccl-tests gets more from the same "
                  "GPUs, check the transport with NCCL_DEBUG=INFO.",
              .cause = "link bandwidth"};
  }
  // On a shared GPU the ranks' turns take far longer than any message does.
  if (advice.saving && !timing.shares_gpu) advice.kind = Advice::Kind::kLimit;
  return advice;
}

Advice judge_channels(uint64_t blocks, std::optional<double> sms) {
  const std::string taken = sms ? fmt::format("{} of the {:.0f} SMs", blocks, *sms) : counted(blocks, "SM", "SMs");
  Advice advice{.evidence =
                    fmt::format("It runs {}, so it takes up to {} from the compute beside it, also while it waits.",
                                counted(blocks, "channel", "channels"), taken)};
  if (blocks >= kManyChannels)
    advice.remedy = "If compute hides it, a lower NCCL_MAX_CTAS gives SMs back, at some cost in bandwidth.";
  return advice;
}

}  // namespace prof

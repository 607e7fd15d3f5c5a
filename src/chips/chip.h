#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct CUpti_Profiler_Host_Object;

namespace prof {

/// What CUPTI knows of one kind of GPU: its metrics, and how they fall into passes. None of it needs a GPU.
/// Failures throw std::runtime_error.
class Chip {
 public:
  using Names = std::vector<std::string>;
  enum class Kind { kCounter, kRatio, kThroughput };

  struct Properties {
    Kind kind = Kind::kCounter;
    std::string unit;
    std::string description;
  };

  struct Schedule {
    std::vector<uint8_t> image;
    uint32_t passes = 0;
  };

  /// Some that it lists cannot be opened.
  static Names known_names();
  /// Fewer metrics can be sampled than counted around a kernel, and they fall into other passes.
  enum class Use { kCounting, kSampling };
  explicit Chip(std::string name, Use use = Use::kCounting);
  const std::string& name() const { return name_; }

  /// The metrics without their suffixes, sorted.
  Names base_names() const;
  /// Nothing if the chip lacks the metric. The name may have suffixes or not.
  std::optional<Properties> properties(const std::string& metric) const;
  /// Every full name that starts with the metric's base name.
  Names full_names(const std::string& metric) const;
  /// A full name itself, or the shortest full names that begin with a shorter one. Empty if there is no such metric.
  Names complete(const std::string& metric) const;
  /// Those of the full names that can be collected around a kernel.
  Names collectable(std::span<const std::string> metrics) const;

  /// For collectable names. Each call takes milliseconds.
  uint32_t passes_for(std::span<const std::string> metrics) const;
  /// Once only, for collectable names.
  Schedule schedule(std::span<const std::string> metrics);
  /// The values of one range in a counter image. NaN where passes are missing.
  std::vector<double> evaluate(std::span<const std::string> metrics, std::span<const uint8_t> counters,
                               size_t range) const;

 private:
  using Host = std::unique_ptr<CUpti_Profiler_Host_Object, void (*)(CUpti_Profiler_Host_Object*)>;

  Host make_host() const;
  static Schedule schedule_on(const Host& host, std::span<const std::string> metrics);

  std::string name_;
  Use use_;
  Host host_;
};

std::string_view name_of(Chip::Kind kind);

/// Pointers into the names, as CUPTI takes them.
std::vector<const char*> c_strings(std::span<const std::string> names);

}  // namespace prof

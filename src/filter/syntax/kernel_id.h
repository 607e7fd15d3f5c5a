#pragma once

#include <optional>
#include <string_view>

#include "filter/syntax/pattern.h"
#include "model/launch.h"

namespace prof {

/// The value of --kernel-id: context:stream:[regex:]name:invocation. An empty field matches anything.
class KernelId {
 public:
  /// An empty text stands for every launch. Throws std::invalid_argument.
  explicit KernelId(std::string_view text);

  const std::string& name_text() const { return name_text_; }
  bool passes_name(std::string_view name) const { return !name_ || name_->matches(name); }

  /// True if the launch's stream and the NVTX names have to be filled in.
  bool tests_place() const { return context_ || stream_; }
  bool passes_place(const Launch& launch) const;

  bool tests_invocation() const { return invocation_.has_value(); }
  /// Equal for the launches whose invocations are counted together.
  uint64_t series_of(const Launch& launch, NameBase base) const;
  bool passes_invocation(uint64_t number) const;

 private:
  /// A context or a stream: its id, or a regular expression over that or its name.
  struct Place {
    Pattern pattern;
    bool by_id_only = false;

    bool matches(uint32_t id, const std::optional<std::string>& name) const;
  };
  static std::optional<Place> read_place(std::string_view field);

  std::optional<Place> context_;
  std::optional<Place> stream_;
  std::string name_text_;
  std::optional<Pattern> name_;
  std::optional<Pattern> invocation_;
};

/// A field that picks occurrences, counted from 1: a regular expression over the whole number. Nothing if it is empty.
/// Throws std::invalid_argument.
std::optional<Pattern> read_occurrences(std::string_view field);

}  // namespace prof

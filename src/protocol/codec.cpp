#include "protocol/codec.h"

#include <fmt/format.h>
#include <msgpack/pack.hpp>
#include <msgpack/unpack.hpp>

#include <bit>
#include <ranges>
#include <span>
#include <stdexcept>
#include <utility>

#include "model/limits.h"
#include "protocol/fields.h"

namespace prof {
namespace {

template <class... Directions>
using Tags = std::variant<Directions*...>;
template <class Direction>
constexpr char kDirectionByte = Tags<AgentToProf, ProfToAgent, ProfToHead, HeadToProf, Upload, RelayToHead, HeadToRelay,
                                     ClientToHead, HeadToClient, Reply>(std::in_place_type<Direction*>)
                                    .index();

void require(bool condition) {
  if (!condition) throw std::invalid_argument("malformed message");
}

/// The packer writes a few bytes at a time, which this buffer takes with no call or allocation.
struct Sink {
  fmt::memory_buffer bytes;

  void write(const char* data, size_t size) { bytes.append(data, data + size); }
};

template <class T>
void pack(msgpack::packer<Sink>& out, const T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    value ? out.pack_true() : out.pack_false();
  } else if constexpr (std::is_floating_point_v<T>) {
    // Some releases of the library turn whole numbers into integers, by a cast that is undefined for large ones.
    out.pack_fix_uint64(std::bit_cast<uint64_t>(value));
  } else if constexpr (std::is_signed_v<T>) {
    out.pack_int64(value);
  } else if constexpr (std::is_unsigned_v<T> || std::is_enum_v<T>) {
    out.pack_uint64(static_cast<uint64_t>(value));
  } else if constexpr (std::is_same_v<T, std::string>) {
    const auto size = static_cast<uint32_t>(value.size());
    out.pack_str(size).pack_str_body(value.data(), size);
  } else if constexpr (kIsA<T, std::optional>) {
    value ? pack(out, *value) : static_cast<void>(out.pack_nil());
  } else if constexpr (std::ranges::range<T>) {
    out.pack_array(static_cast<uint32_t>(value.size()));
    for (const auto& item : value) pack(out, item);
  } else if constexpr (kIsA<T, std::variant>) {
    out.pack_array(2).pack_uint64(value.index());
    std::visit([&](const auto& held) { pack(out, held); }, value);
  } else {
    with_fields(value, [&](const auto&... field) {
      out.pack_array(sizeof...(field));
      (pack(out, field), ...);
    });
  }
}

std::span<const msgpack::object> items_of(const msgpack::object& in, std::optional<size_t> count = std::nullopt) {
  require(in.type == msgpack::type::ARRAY && in.via.array.size == count.value_or(in.via.array.size));
  return {in.via.array.ptr, in.via.array.size};
}

template <class Integer>
Integer integer_of(const msgpack::object& in) {
  const bool negative = in.type == msgpack::type::NEGATIVE_INTEGER;
  require(negative ? std::in_range<Integer>(in.via.i64)
                   : in.type == msgpack::type::POSITIVE_INTEGER && std::in_range<Integer>(in.via.u64));
  return negative ? static_cast<Integer>(in.via.i64) : static_cast<Integer>(in.via.u64);
}

template <class T>
void unpack(const msgpack::object& in, T& value);

template <class Variant, size_t... Index>
void unpack_variant(const msgpack::object& in, Variant& value, std::index_sequence<Index...> /*alternatives*/) {
  const auto items = items_of(in, 2);
  const auto index = integer_of<size_t>(items[0]);
  require(((index == Index && (unpack(items[1], value.template emplace<Index>()), true)) || ...));
}

template <class T>
void unpack(const msgpack::object& in, T& value) {
  if constexpr (std::is_same_v<T, bool>) {
    require(in.type == msgpack::type::BOOLEAN);
    value = in.via.boolean;
  } else if constexpr (std::is_floating_point_v<T>) {
    value = std::bit_cast<T>(integer_of<uint64_t>(in));
  } else if constexpr (std::is_integral_v<T>) {
    value = integer_of<T>(in);
  } else if constexpr (std::is_enum_v<T>) {
    require(integer_of<size_t>(in) < count_values<T>());
    value = static_cast<T>(in.via.u64);
  } else if constexpr (std::is_same_v<T, std::string>) {
    require(in.type == msgpack::type::STR);
    if (in.via.str.size > 0) value.assign(in.via.str.ptr, in.via.str.size);
  } else if constexpr (kIsA<T, std::optional>) {
    if (!in.is_nil()) unpack(in, value.emplace());
  } else if constexpr (kIsA<T, std::vector>) {
    for (const auto& item : items_of(in)) unpack(item, value.emplace_back());
  } else if constexpr (kIsA<T, std::variant>) {
    unpack_variant(in, value, std::make_index_sequence<std::variant_size_v<T>>());
  } else if constexpr (std::ranges::range<T>) {
    auto item = items_of(in, value.size()).begin();
    for (auto& element : value) unpack(*item++, element);
  } else {
    with_fields(value, [&](auto&... field) {
      [[maybe_unused]] auto item = items_of(in, sizeof...(field)).begin();
      (unpack(*item++, field), ...);
    });
  }
}

/// The result's strings point into `bytes`, and its arrays into `zone`.
msgpack::object parse(std::string_view bytes, size_t offset, msgpack::zone& zone) {
  constexpr size_t kMostDepth = 16;
  const msgpack::unpack_limit limit(bytes.size(), 0, bytes.size(), 0, 0, kMostDepth);
  const auto in_place = [](msgpack::type::object_type, size_t, void*) { return true; };
  const msgpack::object parsed = msgpack::unpack(zone, bytes.data(), bytes.size(), offset, in_place, nullptr, limit);
  require(offset == bytes.size());
  return parsed;
}

}  // namespace

template <class Direction>
std::string encode(const std::type_identity_t<Direction>& message) {
  Sink sink;
  sink.bytes.push_back(static_cast<char>(kProtocolVersion));
  sink.bytes.push_back(kDirectionByte<Direction>);
  msgpack::packer out(sink);
  pack(out, message);
  return fmt::to_string(sink.bytes);
}

template <class Direction>
std::optional<Direction> decode(std::string_view bytes) {
  constexpr size_t kHeaderBytes = 2;
  constexpr size_t kZoneBytes = 960;  // This is enough for a gate's messages, and comes from malloc's quickest pool.
  std::optional<Direction> message;
  if (bytes.size() < kHeaderBytes || bytes.size() > limits::kMessageBytes || is_other_version(bytes) ||
      bytes[1] != kDirectionByte<Direction>) {
    return message;
  }
  try {
    msgpack::zone zone(kZoneBytes);
    unpack(parse(bytes, kHeaderBytes, zone), message.emplace());
  } catch (const std::exception&) {
    message.reset();
  }
  return message;
}

#define PROF_INSTANTIATE(Direction)                         \
  template std::string encode<Direction>(const Direction&); \
  template std::optional<Direction> decode<Direction>(std::string_view)
PROF_INSTANTIATE(AgentToProf);
PROF_INSTANTIATE(ProfToAgent);
PROF_INSTANTIATE(ProfToHead);
PROF_INSTANTIATE(HeadToProf);
PROF_INSTANTIATE(Upload);
PROF_INSTANTIATE(RelayToHead);
PROF_INSTANTIATE(HeadToRelay);
PROF_INSTANTIATE(ClientToHead);
PROF_INSTANTIATE(HeadToClient);
PROF_INSTANTIATE(Reply);

}  // namespace prof

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "protocol/message.h"

namespace prof {

/// The protocol version as one byte, then MessagePack, with a double as the integer that has its bits.
std::string encode(const Envelope& envelope);

/// Nothing if the bytes are not a well-formed message of this protocol version.
std::optional<Envelope> decode(std::string_view bytes);

/// True if the bytes may come from another release of prof.
bool is_other_version(std::string_view bytes);

}  // namespace prof

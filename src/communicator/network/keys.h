#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "launcher/launcher.h"

namespace prof {

/// Holds the CURVE keys of one job. Every rank derives the same ones, so nothing has to be exchanged, and another job
/// of the same user cannot join by mistake.
struct JobKeys {
  using Key = std::array<uint8_t, 32>;

  Key head_public{};
  Key head_secret{};
  Key peer_public{};
  Key peer_secret{};
};

JobKeys derive_keys(std::string_view secret, std::string_view job);

/// Reads PROF_SECRET, or else the key file, which is made if there is none. Throws a CommunicatorError, which names the
/// `user` of the secret.
std::string load_secret(const Environment& environment, const char* user = "The tcp communicator");

/// Makes a file that only its owner can read, whole or not at all. Returns false if it exists, unless `replace`.
bool publish_file(const std::filesystem::path& path, std::string_view text, bool replace);

}  // namespace prof

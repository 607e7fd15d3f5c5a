#include "communicator/network/keys.h"

#include <fcntl.h>
#include <sodium.h>
#include <sys/stat.h>

#include <cerrno>

#include "communicator/communicator.h"
#include "communicator/descriptor.h"
#include "model/settings.h"

namespace prof {
namespace {

void start_sodium() {
  if (sodium_init() < 0) throw CommunicatorError("libsodium cannot start");
}

void derive_pair(std::string_view role, std::string_view secret, std::string_view job, JobKeys::Key& public_key,
                 JobKeys::Key& secret_key) {
  const std::string material = std::string(role) + '\0' + std::string(job) + '\0' + std::string(secret);
  JobKeys::Key seed{};
  crypto_generichash(seed.data(), seed.size(), reinterpret_cast<const uint8_t*>(material.data()), material.size(),
                     nullptr, 0);
  crypto_box_seed_keypair(public_key.data(), secret_key.data(), seed.data());
}

std::string random_text() {
  start_sodium();
  std::array<uint8_t, 32> bytes{};
  randombytes_buf(bytes.data(), bytes.size());
  std::array<char, 65> hex{};
  return sodium_bin2hex(hex.data(), hex.size(), bytes.data(), bytes.size());
}

std::string read_key(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
  struct stat status {};
  if (!file || fstat(file.get(), &status) != 0) throw_errno("cannot read " + path.string());
  if (status.st_uid != geteuid() || (status.st_mode & 077) != 0) {
    throw CommunicatorError(path.string() + " is open to other users; delete it, or own it with mode 0600");
  }
  std::string key(4096, '\0');
  key.resize(static_cast<size_t>(std::max<ssize_t>(read(file.get(), key.data(), key.size()), 0)));
  key.erase(key.find_last_not_of(" \r\n") + 1);
  if (key.empty()) throw CommunicatorError(path.string() + " is empty; delete it");
  return key;
}

}  // namespace

JobKeys derive_keys(std::string_view secret, std::string_view job) {
  start_sodium();
  JobKeys keys;
  derive_pair("head", secret, job, keys.head_public, keys.head_secret);
  derive_pair("peer", secret, job, keys.peer_public, keys.peer_secret);
  return keys;
}

bool publish_file(const std::filesystem::path& path, std::string_view text, bool replace) {
  std::error_code failure;
  std::filesystem::create_directories(path.parent_path().parent_path(), failure);
  if (failure) throw CommunicatorError("cannot write " + path.string() + ": " + failure.message());
  if (mkdir(path.parent_path().c_str(), 0700) != 0 && errno != EEXIST) throw_errno("cannot write " + path.string());
  const std::string draft = path.string() + "." + random_text().substr(0, 16);
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  const bool written = file && write(file.get(), text.data(), text.size()) == static_cast<ssize_t>(text.size()) &&
                       fsync(file.get()) == 0;
  // link(2) is atomic on NFS too, and lets exactly one of several racing ranks win.
  const bool placed =
      written && (replace ? rename(draft.c_str(), path.c_str()) : link(draft.c_str(), path.c_str())) == 0;
  const int error = errno;
  unlink(draft.c_str());
  errno = error;
  if (!placed && error != EEXIST) throw_errno("cannot write " + path.string());
  return placed;
}

std::string load_secret(const Environment& environment, const char* user) try {
  if (auto secret = environment(kSecretVariable); secret && !secret->empty()) return *secret;
  const auto directory = config_directory(environment);
  if (!directory) throw CommunicatorError("HOME is not set");
  const auto path = *directory / "key";
  if (access(path.c_str(), F_OK) != 0) publish_file(path, random_text() + "\n", false);
  return read_key(path);
} catch (const CommunicatorError& error) {
  throw CommunicatorError(std::string(user) + " needs a secret: " + error.what() +
                          ". Set PROF_SECRET to the same long random text on every rank, or provide a key file that "
                          "all nodes can read (~/.config/prof/key, mode 0600).");
}

}  // namespace prof

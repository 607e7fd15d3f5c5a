#include "communicator/network/standby_registry.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>

#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "communicator/network/addresses.h"
#include "communicator/network/keys.h"
#include "communicator/network/tcp.h"

namespace prof {
namespace {

using namespace std::chrono_literals;

constexpr std::string_view kFilePrefix = "standby-";
constexpr std::string_view kFileSuffix = ".job";
constexpr size_t kLongestName = 64;
// The ports are those of the job's own head, so one rule in a firewall serves both.
constexpr int kFirstPort = 20000;
constexpr int kLastPort = 28999;
constexpr int kRandomPortsTried = 32;
constexpr Duration kCallTimeout = 3s;
constexpr Duration kKeepInterval = 5s;
constexpr size_t kMostAddressesCalled = 8;

std::filesystem::path directory_of(const Environment& environment) {
  const auto directory = config_directory(environment);
  if (!directory) throw CommunicatorError("Jobs on standby are listed in ~/.config/prof, and HOME is not set.");
  return *directory;
}

std::filesystem::path file_of(const std::string& name, const Environment& environment) {
  return directory_of(environment) / fmt::format("{}{}{}", kFilePrefix, name, kFileSuffix);
}

JobKeys keys_of(const std::string& id, const Environment& environment) {
  return derive_keys(load_secret(environment, "A job on standby"), "standby " + id);
}

/// Another job may have taken the name meanwhile.
void remove_if_unchanged(const std::filesystem::path& path, const std::string& text) {
  if (read_file(path) == text) unlink(path.c_str());
}

}  // namespace

void check_standby_name(const std::string& name) {
  const auto is_allowed = [](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '-' || c == '.';
  };
  if (!name.empty() && name.size() <= kLongestName && name.front() != '-' && std::ranges::all_of(name, is_allowed))
    return;
  throw std::invalid_argument(fmt::format(
      "'{}' cannot name a job on standby. A name has up to {} letters, digits, '_', '.' and '-', and no '-' in front.",
      abridged(name, 100), kLongestName));
}

StandbyListing::StandbyListing(const std::string& name, const std::optional<std::string>& host,
                               const Environment& environment)
    : path_(file_of(name, environment)) {
  std::random_device random;
  const std::string id = fmt::format("{:08x}{:08x}", random(), random());
  const JobKeys keys = keys_of(id, environment);
  const std::vector<HostAddress> given = host ? resolve(*host) : std::vector<HostAddress>();
  const bool is_pinned = !given.empty() && given.front().local && (is_loopback(*host) || *host == given.front().ip);
  int port = 0;
  for (int tries = 0; tries < kRandomPortsTried && !hub_; ++tries) {
    port = std::uniform_int_distribution(kFirstPort, kLastPort)(random);
    hub_ = listen_tcp({is_pinned ? given.front().ip : kEveryAddress, port}, keys);
  }
  if (!hub_) throw CommunicatorError(fmt::format("--standby found no free port from {} to {}.", kFirstPort, kLastPort));
  std::vector<std::string> addresses = is_pinned ? std::vector{given.front().ip} : own_addresses();
  if (!is_pinned) addresses.insert(addresses.begin(), "127.0.0.1");
  text_ = fmt::format("{},{},{},{}", id, port, host_name(), join(addresses, ","));

  if (!publish_file(path_, text_, false)) {
    using enum StandbyCall::Outcome;
    const StandbyCall holder = call_standby(name, environment);
    // A job that is started again after its node has failed has to get its name back.
    const bool is_free = holder.outcome != kConnected && holder.outcome != kUnanswered;
    if (!is_free || !publish_file(path_, text_, holder.outcome != kEnded)) {
      throw CommunicatorError(fmt::format(
          "The name '{}' is taken by a job on standby on {}. Give --standby another or, if these are ranks of one job, "
          "give --communicator tcp. If that job has ended, remove {}.",
          name, holder.host, path_.string()));
    }
  }
  keeper_ = std::jthread([this](const std::stop_token& stop) { keep_listed(stop); });
}

StandbyListing::~StandbyListing() {
  keeper_ = {};
  remove_if_unchanged(path_, text_);
}

void StandbyListing::keep_listed(const std::stop_token& stop) const {
  std::mutex mutex;
  std::condition_variable_any never;
  for (std::unique_lock lock(mutex);
       !never.wait_for(lock, stop, kKeepInterval, [&] { return stop.stop_requested(); });) {
    try {
      if (access(path_.c_str(), F_OK) != 0) publish_file(path_, text_, false);
    } catch (const CommunicatorError& error) {
      PROF_DEBUG("The job is not listed: {}", error.what());
    }
  }
}

StandbyCall call_standby(const std::string& name, const Environment& environment) {
  using enum StandbyCall::Outcome;
  const std::filesystem::path path = file_of(name, environment);
  const std::string text = read_file(path);
  const std::vector<std::string> fields = split_list(text);
  const auto port = fields.size() >= 4 ? parse_int(fields[1]) : std::nullopt;
  if (!port || *port < 1 || *port > 65535) {
    const std::vector<std::string> names = standby_names(environment);
    const bool has_others = !names.empty() && names != std::vector{name};
    return {.failure = fmt::format("No job of yours is on standby as '{}'. {}", name,
                                   has_others ? "These are listed: " + join(names, ", ") + "."
                                              : "None is listed in " + path.parent_path().string() +
                                                    ", which the job's first node has to share with this one.")};
  }
  const JobKeys keys = keys_of(fields[0], environment);
  StandbyCall call{.outcome = kEnded, .host = fields[2]};
  const bool is_here = call.host == host_name();
  std::vector<HostAddress> addresses;
  for (size_t i = 3; i < fields.size(); ++i) std::ranges::copy(resolve(fields[i]), std::back_inserter(addresses));
  // Another node may have the same private address as this one, as on a container bridge.
  if (!is_here) std::erase_if(addresses, [](const HostAddress& address) { return address.local; });
  if (addresses.empty()) call.outcome = kUnreachable;
  addresses.resize(std::min(addresses.size(), is_here ? 1 : kMostAddressesCalled));
  for (const HostAddress& address : addresses) {
    const Instant deadline = Clock::now() + kCallTimeout;
    TcpAttempt attempt = connect_tcp({address.ip, *port}, keys, deadline);
    if (attempt.link) return {kConnected, std::move(attempt.link), call.host};
    if (attempt.rejected) call.outcome = kUnanswered;
    if (call.outcome == kEnded && Clock::now() >= deadline) call.outcome = kUnreachable;
  }
  const std::string where = fmt::format("{}:{}", call.host, *port);
  if (call.outcome == kEnded) {
    remove_if_unchanged(path, text);
    call.failure = fmt::format("The job '{}' has ended: nothing listens at {} any more.", name, where);
  } else if (call.outcome == kUnreachable) {
    call.failure = fmt::format(
        "The job '{}' cannot be reached at {}. That node is down, or this one has no way to the port; then run prof "
        "there.",
        name, where);
  } else {
    call.failure = fmt::format(
        "The job '{}' does not answer at {}. It is suspended, or was started with another PROF_SECRET or key file.",
        name, where);
  }
  return call;
}

std::vector<std::string> standby_names(const Environment& environment) {
  std::vector<std::string> names;
  std::error_code ignored;
  for (const auto& entry : std::filesystem::directory_iterator(directory_of(environment), ignored)) {
    const std::string file = entry.path().filename();
    if (file.starts_with(kFilePrefix) && file.ends_with(kFileSuffix) &&
        file.size() > kFilePrefix.size() + kFileSuffix.size())
      names.push_back(file.substr(kFilePrefix.size(), file.size() - kFilePrefix.size() - kFileSuffix.size()));
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace prof

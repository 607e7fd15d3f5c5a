#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "communicator/communicator.h"
#include "launcher/launcher.h"

// The head of a job on standby lists itself in a file beside the key file, which only its owner can read. The file says
// where the head listens, and has the random id from which, with the owner's secret, the keys are derived.
namespace prof {

/// Throws std::invalid_argument unless the text can name a job.
void check_standby_name(const std::string& name);

/// Lists a job under its name for as long as it lives.
class StandbyListing {
 public:
  /// Listens at the address of `host` if that is given, and otherwise on every interface. Throws CommunicatorError, as
  /// when another job has the name.
  StandbyListing(const std::string& name, const std::optional<std::string>& host, const Environment& environment);
  StandbyListing(const StandbyListing&) = delete;
  StandbyListing& operator=(const StandbyListing&) = delete;
  ~StandbyListing();

  Hub& hub() { return *hub_; }

 private:
  /// A client behind a firewall may take a live job for one that has ended, and remove its file.
  void keep_listed(const std::stop_token& stop) const;

  std::filesystem::path path_;
  std::string text_;
  std::unique_ptr<Hub> hub_;
  std::jthread keeper_;
};

struct StandbyCall {
  enum class Outcome {
    kConnected,
    kUnknown,      ///< No job is listed under the name.
    kEnded,        ///< Nothing listens there any more, so its file has been removed.
    kUnreachable,  ///< Its host does not answer.
    kUnanswered,   ///< Something listens there, but is stopped or has other keys.
  };

  Outcome outcome = Outcome::kUnknown;
  std::unique_ptr<Link> link;
  std::string host;
  std::string failure;  ///< Says in a sentence why there is no link.
};

/// Connects to the head of the job with that name. Throws CommunicatorError if there is no secret.
StandbyCall call_standby(const std::string& name, const Environment& environment);
/// Returns the names that are listed, in order. Some may be of jobs that were killed.
std::vector<std::string> standby_names(const Environment& environment);

}  // namespace prof

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "communicator/communicator.h"
#include "orchestrator/console/console.h"
#include "orchestrator/job/head_link.h"

namespace prof {

/// The agents in the processes below this `prof`. No call waits.
class Agents {
 public:
  using Admit = std::function<bool(const Hello&)>;

  struct Said {
    uint64_t process = 0;
    AgentToProf message;
  };
  using Incoming = std::variant<Said, ProcessGone>;

  /// `own_launch` is that of the launcher above this `prof`, if there is one. A process that `admit` turns down runs
  /// unprofiled, and is never heard of. For `launcher_pid`, see AgentConfig.
  Agents(Console& console, const Settings& settings, std::string own_launch, int launcher_pid, Admit admit);

  const std::string& socket() const { return socket_; }
  int descriptor() const { return paused_ ? -1 : hub_->descriptor(); }
  Instant next_deadline() const { return paused_ ? Clock::now() + std::chrono::milliseconds(5) : pulse_.next(); }
  /// While paused, they get heartbeats but are not listened to. Each waits once its link is full.
  void pause(bool paused) { paused_ = paused; }
  bool is_paused() const { return paused_; }
  /// How many processes have been admitted.
  uint64_t admitted() const { return admitted_; }
  bool empty() const { return agents_.empty(); }
  /// True once an agent has spoken of other ranks.
  bool has_siblings() const { return has_siblings_; }

  /// The next message from an agent, or the ProcessGone that ends its messages.
  std::optional<Incoming> receive(Poll pace);
  void send(ToAgent to);
  void send(uint64_t process, ResumeState answer);
  /// What a new head has to hear in order to carry on from where the last one left off.
  std::vector<FromAgent> replay() const;

 private:
  struct Agent {
    Hello hello;
    Duration heard_at{};
    bool welcomed = false;
    std::map<uint64_t, std::string> arrivals;  ///< Not yet released, as they came.
    std::vector<AgentEvent> standing;          ///< Launched, Finished and AgentExit.
  };

  bool note(LinkId link, AgentToProf& message, std::string bytes);
  ProcessGone remove(ProcessGone gone);

  Console& console_;
  const Settings& settings_;
  Admit admit_;
  Duration timeout_;
  std::string own_launch_;
  int launcher_pid_;
  std::string socket_;
  std::unique_ptr<Hub> hub_;
  std::map<LinkId, Agent> agents_;
  HeartbeatClock pulse_;
  uint64_t admitted_ = 0;
  bool has_siblings_ = false;
  bool paused_ = false;
};

}  // namespace prof

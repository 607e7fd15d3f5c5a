#pragma once

#include <functional>
#include <map>
#include <memory>

#include "communicator/communicator.h"
#include "launcher/launcher.h"
#include "orchestrator/console/console.h"
#include "orchestrator/job/head_link.h"

namespace prof {

/// Talks to the agents in the processes below this `prof`, and notices when one ends or goes silent. No call waits.
class Agents {
 public:
  using Admit = std::function<bool(const Hello&)>;

  struct Said {
    uint64_t process = 0;
    AgentToProf message;
  };
  struct Left {
    ProcessGone gone;
    int pid = 0;
  };
  using Incoming = std::variant<Said, Left>;

  /// `placement` is this `prof`'s own, if a launcher is above it. A process that `admit` turns down runs
  /// unprofiled, and `receive` never mentions it. For `launcher_pid`, see AgentConfig.
  Agents(Console& console, const Settings& settings, std::optional<Placement> placement, int launcher_pid, Admit admit);

  const std::string& socket() const { return socket_; }
  int descriptor() const { return paused_ ? -1 : hub_->descriptor(); }
  Instant next_deadline() const { return paused_ ? Clock::now() + std::chrono::milliseconds(5) : heartbeat_.next(); }
  /// Paused agents get heartbeats, but their messages are not read. Each blocks once its link is full.
  void pause(bool paused) { paused_ = paused; }
  bool is_paused() const { return paused_; }
  /// Call this before the program starts. --delay counts from that time.
  void set_job_began(Instant began) { job_began_ = began; }
  uint64_t admitted() const { return admitted_; }
  bool empty() const { return agents_.empty(); }
  /// Says whether the agents have shown that the job has more than one rank.
  bool has_siblings() const { return has_siblings_; }

  /// Returns the next message from an agent, or the `Left` that ends its messages.
  std::optional<Incoming> receive(Poll pace);
  void send(ToAgent&& to);
  void send(uint64_t process, ResumeState answer);
  /// Releases the agents of a job on standby from its capture, if it has one.
  void end_capture(const std::string& failure);
  /// Returns what a new head has to hear in order to carry on where the last one left off.
  std::vector<FromAgent> recap() const;

 private:
  struct Agent {
    Hello hello;
    Duration heard_at{};
    bool configured = false;
    std::map<uint64_t, std::string> arrivals;  ///< These wait for a Release. They are encoded, and keyed by ticket.
    std::vector<AgentEvent> milestones;        ///< Holds its Launched, Finished and AgentExit.
  };

  /// Keeps track of what an agent has said. Returns false if the message is to be ignored.
  bool note(LinkId link, AgentToProf& message, std::string&& bytes);
  Left remove(ProcessGone gone);

  Console& console_;
  const Settings& settings_;
  Admit admit_;
  Duration timeout_;
  std::optional<Placement> placement_;
  int launcher_pid_;
  Instant job_began_;
  std::string socket_;
  std::unique_ptr<Hub> hub_;
  std::map<LinkId, Agent> agents_;
  HeartbeatClock heartbeat_;
  uint64_t admitted_ = 0;
  bool has_siblings_ = false;
  bool paused_ = false;
};

}  // namespace prof

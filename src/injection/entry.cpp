// The injected library runs inside somebody else's process, and keeps these rules:
//  - It exports only its entry points, and leaves stdout and signal handlers alone.
//  - Nothing throws, exits or aborts through a C callback. On failure it says why once and lets the program run.
//  - In a forked child it does nothing, and touches none of its locks.

#include <pthread.h>

#include <cstdlib>

#include "injection/agent.h"
#include "injection/graphs/node_runner.h"
#include "injection/nccl/launch_blocking.h"
#include "launcher/launcher.h"

namespace prof {
namespace {

Agent* agent = nullptr;

void on_exit() { agent->on_exit(); }

void CUPTIAPI on_callback(void* /*user*/, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) noexcept {
  const auto* call = domain == CUPTI_CB_DOMAIN_DRIVER_API ? static_cast<const CUpti_CallbackData*>(data) : nullptr;
  if (call != nullptr && Agent::finish_quickly(*call)) return;
  const ReentryGuard guard;
  if (guard.nested() && call != nullptr) NodeRunner::on_own_call(id, *call);
  const bool loads = call == nullptr && id == CUPTI_CBID_RESOURCE_MODULE_LOADED;  // Our calls load the program's too.
  if ((guard.nested() && !loads) || agent->forked()) return;
  try {
    if (call != nullptr) {
      agent->on_driver_call(id, *call);
    } else if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
      agent->on_resource(id, *static_cast<const CUpti_ResourceData*>(data));
    }
    if (agent->needs_exit_handler()) std::atexit(on_exit);
  } catch (const std::exception& error) {
    agent->stand_down(error.what());
  }
}

void start(const std::string& socket) {
  agent = new Agent(socket);
  pthread_atfork(nullptr, nullptr, [] { agent->on_fork_child(); });
  process_state().listener = agent;
  launch_blocking::hide();
  try {
    agent->subscribe(on_callback);
  } catch (const std::exception& error) {
    agent->stand_down(error.what());
  }
  std::atexit(on_exit);
}

}  // namespace
}  // namespace prof

/// The driver calls this from cuInit.
extern "C" [[gnu::visibility("default")]] int InitializeInjection() noexcept try {
  const auto socket = prof::process_variable(prof::kSocketVariable);
  if (socket && prof::agent == nullptr) prof::start(*socket);
  return 1;
} catch (const std::exception&) {
  return 1;
}

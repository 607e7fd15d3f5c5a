#include "kernels.h"

namespace scenario {
namespace {

constexpr const char* kPreamble = ".version 7.0\n.target sm_70\n.address_size 64\n.visible .entry ";

constexpr const char* kAddBody = R"((.param .u64 counter) {
  .reg .u64 %address;
  ld.param.u64 %address, [counter];
  red.global.add.u64 [%address], 1;
  ret;
}
)";

constexpr const char* kSpinBody = R"((.param .u64 counter, .param .u64 length) {
  .reg .u64 %address, %length, %start, %now;
  .reg .pred %p;
  ld.param.u64 %address, [counter];
  ld.param.u64 %length, [length];
  red.global.add.u64 [%address], 1;
  mov.u64 %start, %globaltimer;
$spin:
  mov.u64 %now, %globaltimer;
  sub.u64 %now, %now, %start;
  setp.lt.u64 %p, %now, %length;
  @%p bra $spin;
  ret;
}
)";

constexpr const char* kMeetBody = R"((.param .align 8 .b8 arguments[2112]) {
  .reg .u64 %inbox, %goal, %proxy, %ticket, %failures, %limit, %left, %cursor, %target, %seen, %start, %now;
  .reg .pred %p;
  ld.param.u64 %inbox, [arguments];
  ld.param.u64 %goal, [arguments+8];
  ld.param.u64 %target, [arguments+2104];
  atom.global.add.u64 %seen, [%target], %goal;
  add.u64 %goal, %goal, %seen;
  ld.param.u64 %proxy, [arguments+16];
  ld.param.u64 %ticket, [arguments+24];
  ld.param.u64 %failures, [arguments+32];
  ld.param.u64 %limit, [arguments+40];
  ld.param.u64 %left, [arguments+48];
  mov.u64 %cursor, arguments;
$signal:
  ld.param.u64 %target, [%cursor+56];
  red.release.sys.global.add.u64 [%target], 1;
  add.u64 %cursor, %cursor, 8;
  sub.u64 %left, %left, 1;
  setp.ne.u64 %p, %left, 0;
  @%p bra $signal;
  mov.u64 %start, %globaltimer;
$wait:
  mov.u64 %now, %globaltimer;
  sub.u64 %now, %now, %start;
  setp.gt.u64 %p, %now, %limit;
  @%p bra $late;
  ld.acquire.sys.global.u64 %seen, [%inbox];
  setp.lt.u64 %p, %seen, %goal;
  @%p bra $wait;
  setp.eq.u64 %p, %proxy, 0;
  @%p ret;
  ld.acquire.sys.global.u64 %seen, [%proxy];
  setp.lt.u64 %p, %seen, %ticket;
  @%p bra $wait;
  ret;
$late:
  red.global.add.u64 [%failures], 1;
  ret;
}
)";

}  // namespace

std::string add_ptx(const std::string& name) { return std::string(kAddMarker) + kPreamble + name + kAddBody; }
std::string spin_ptx(const std::string& name) { return std::string(kSpinMarker) + kPreamble + name + kSpinBody; }
std::string meet_ptx(const std::string& name) { return std::string(kMeetMarker) + kPreamble + name + kMeetBody; }

}  // namespace scenario

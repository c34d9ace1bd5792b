#include "comm/waiter.hpp"

#include <gtest/gtest.h>

namespace distop {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

// A poll takes a microsecond, and a yield as long as the core's other user keeps it.
struct Machine {
  Waiter::Time now{};
  Waiter::Time yield_takes = microseconds(1);
  int yields = 0;
  int sleeps = 0;

  Waiter waiter(bool shares_core) {
    const auto yield = [this] {
      ++yields;
      now += yield_takes;
    };
    const auto sleep = [this](Waiter::Time time) {
      ++sleeps;
      now += time;
    };
    return Waiter(shares_core, {.now = [this] { return now; }, .yield = yield, .sleep = sleep});
  }

  // Returns how long that many waits took, for each of which the peer needs `each`.
  Waiter::Time wait(Waiter& waiter, int count, Waiter::Time each, bool patient = false) {
    const Waiter::Time start = now;
    for (int i = 0; i < count; ++i) {
      const Waiter::Time ready = now + each;
      waiter.until(patient, [&] { return (now += microseconds(1)) >= ready; });
    }
    return now - start;
  }
};

TEST(Waiter, GivesABusyProgramLittleMoreThanItHasTo) {
  for (const bool shares_core : {false, true}) {
    Machine machine{.yield_takes = milliseconds(3)};
    Waiter waiter = machine.waiter(shares_core);
    EXPECT_LT(machine.wait(waiter, 10000, microseconds(100)), 10000 * microseconds(140));
    EXPECT_LT(machine.yields, 20);
  }
}

TEST(Waiter, NeverSleepsOnAQuietMachineUnlessItIsPatient) {
  Machine machine;
  Waiter waiter = machine.waiter(/*shares_core=*/false);
  machine.wait(waiter, 3, milliseconds(10));
  EXPECT_EQ(machine.sleeps, 0);
  machine.wait(waiter, 1, milliseconds(10), /*patient=*/true);
  EXPECT_GT(machine.sleeps, 0);
}

TEST(Waiter, YieldsAtOnceToAPeerOnItsCore) {
  for (const bool shares_core : {false, true}) {
    Machine machine;
    Waiter waiter = machine.waiter(shares_core);
    machine.wait(waiter, 1, microseconds(10));
    EXPECT_EQ(machine.yields > 0, shares_core);
  }
}

TEST(Waiter, YieldsAgainOnceTheBusyProgramHasGone) {
  Machine machine{.yield_takes = milliseconds(3)};
  Waiter waiter = machine.waiter(/*shares_core=*/true);
  machine.wait(waiter, 100, microseconds(100));
  machine.yield_takes = microseconds(1);
  machine.wait(waiter, 1, milliseconds(200));
  machine.sleeps = 0;
  machine.wait(waiter, 100, microseconds(100));
  EXPECT_EQ(machine.sleeps, 0);
}

}  // namespace
}  // namespace distop

#pragma once

#include "runtime/executor.hpp"

namespace distop {

// Replicas of a product may differ in their last bits: a library picks its kernel by the card, the
// free memory and the operands' alignment. Each is then right, but the next step would start from
// other values on each rank, and one bit can flip a relu or move a maximum. No tolerance covers
// that and still sees a fault.
//
// So this runs both passes, and compares the replicas of each tensor and gradient that one step
// hands to another. If they differ, the first is copied over the others, and at the end each gets
// its own values back. Every replica is then judged as it was computed, and every step has really
// got the first replica, which is what the judge reads.
//
// All processes call it. It returns the names of what differed.
Words run_aligning_replicas(Executor& executor);

}  // namespace distop

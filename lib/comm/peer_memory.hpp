#pragma once

#include "kernels/view.hpp"

namespace distop {

// Copies a block that lies in the memory of `pid`, another process of this run, in row-major
// order. The shapes may differ, but not the bytes. False if the system refuses.
//
// MPI does the same for a dense message within a node, but passes a strided one through a shared
// buffer. Between cores that share no cache, that is four times as slow.
bool read_peer_memory(int pid, const View& theirs, const View& ours);

}  // namespace distop

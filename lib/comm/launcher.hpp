#pragma once

#include <string>
#include <vector>

#include "core/text.hpp"

// What the environment says about how this process was started, and about its machine.
namespace distop {

// Whether mpirun, srun or the like started this process.
bool has_launcher();

// Refuses a run in which a launcher started several tasks that cannot see each other.
void require_connected(int world_size);
// The same, where that is plain before MPI starts.
void require_connectable();

// Open MPI takes 200 ms to load the drivers of fabrics. A job on one machine that has no such
// device is spared that, unless the environment chooses a transport. Call it before MPI starts.
void skip_absent_fabrics();

std::vector<int> usable_cores();

// In bytes: the machine's memory, or its control group's limit.
double machine_memory();
// What `ulimit -v` and `ulimit -d` leave beside the process as it is at the first call. It is
// infinite without them.
double memory_left_by_ulimit();

// The words that start a program on that many processes, as this one was started.
Words launcher_words(int processes);

// Under a launcher a stream is always a terminal, so this looks at the launcher's own.
bool reaches_terminal(int stream);

}  // namespace distop

// The backend's own kernels, with their threads run one after another.

#include <bit>

#include "device.hpp"
#include "kernels/cuda/launch.hpp"
#include "kernels/cuda/status.hpp"

namespace distop::cuda {
namespace {

void enqueue_grid(cudaStream_t stream, Index teams, int lanes, std::function<void()> work) {
  device::require(stream != nullptr, "work goes to the backend's stream");
  device::require(teams > 0, "a grid has at least one block");
  device::require(lanes <= warp_size && std::has_single_bit(static_cast<unsigned>(lanes)),
                  "a team is an even share of a warp");
  device::enqueue_kernel(std::move(work));
  check(cudaGetLastError(), "starting a kernel");
}

}  // namespace

template <typename Kernel>
void launch(cudaStream_t stream, Index threads, const Kernel& kernel) {
  enqueue_grid(stream, threads, 1, [=] {
    for (Index thread = 0; thread < threads; ++thread) kernel(thread);
  });
}

template <typename Kernel>
void launch_teams(cudaStream_t stream, Index teams, int lanes, const Kernel& kernel) {
  enqueue_grid(stream, teams, lanes, [=] {
    for (Index team = 0; team < teams; ++team) {
      Accumulator total = kernel.part(team, 0);
      for (int lane = 1; lane < lanes; ++lane)
        total.include(kernel.reduce(), kernel.part(team, lane));
      if (kernel.combines()) kernel.finish(team, total);
    }
  });
}

template <typename Kernel>
void launch_scans(cudaStream_t stream, Index teams, int lanes, const Kernel& kernel) {
  device::require(lanes == 1 || lanes == warp_size, "a scan takes a thread or a warp");
  enqueue_grid(stream, teams, lanes, [=] {
    for (Index team = 0; team < teams; ++team) {
      const auto line = kernel.line(team);
      double sum = line.start;
      for (Index i = 0; i < line.length; ++i) {
        sum += convert<double>(line.term(i));
        line.store(i, sum);
      }
      kernel.finish(team, sum);
    }
  });
}

}  // namespace distop::cuda

// NOLINTBEGIN(bugprone-suspicious-include)
#include "kernels/cuda/general.cu"
#include "kernels/cuda/lookup.cu"
#include "kernels/cuda/map.cu"
#include "kernels/cuda/scan.cu"
#include "kernels/cuda/weights.cu"
#include "kernels/cuda/windows.cu"
// NOLINTEND(bugprone-suspicious-include)

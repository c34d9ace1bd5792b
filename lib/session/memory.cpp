#include "session/memory.hpp"

#include "check/subject/given.hpp"
#include "comm/launcher.hpp"
#include "core/tiles.hpp"
#include "plan/block_sizes.hpp"
#include "plan/liveness.hpp"

namespace distop {
namespace {

// All processes on this machine, or this one alone.
enum class Scope { machine, process };

// Of all processes together.
struct MessageBytes {
  double bound = 0;    // the copies that each move is bound to, for the whole case
  double listed = 0;   // the transfers of the largest move, while it is bound
  double largest = 0;  // the most that one move carries
};

MessageBytes message_bytes(const Plan& plan, const World& world) {
  // What goes to another process is packed there and unpacked here.
  const double ends = 2 - 1.0 / world.size();
  MessageBytes bytes;
  for_each_stage(plan, [&](const Stage& stage, Index) {
    const Traffic traffic = traffic_of(plan, stage);
    const auto messages = static_cast<double>(traffic.messages);
    bytes.bound += messages * ends * sizeof(BoundMove::Copy);
    bytes.listed = std::max(bytes.listed, 2 * messages * sizeof(Transfer));
    bytes.largest = std::max(bytes.largest, traffic.bytes);
  });
  return bytes;
}

// A mailbox for the largest move, at both of its ends. Beside a GPU it is pinned, and so are the
// slabs in which the checks reach the blocks.
double staging_memory(const MessageBytes& messages, const Backend& backend, const World& world,
                      int processes) {
  const Index slabs = backend.on_host() ? 0 : slab_size(backend) * Index{sizeof(double)};
  const bool has_mailbox = world.size() > 1 && !world.takes_device_memory();
  return processes *
         (static_cast<double>(slabs) + (has_mailbox ? 2 * messages.largest / world.size() : 0));
}

// What kernels take beside the blocks, in at least one process.
double kernel_memory(const Plan& plan, const Backend& backend, Scope scope) {
  constexpr double bytes_per_copied_position = 64;  // in the stencils that fill and fold a rim
  // Little of it is touched. But OpenBLAS asks again for ever if ulimit refuses it.
  constexpr double blas_buffer = 128 << 20;
  const bool counts_buffer = scope == Scope::process && backend.on_host();
  double most = 0;
  for (const Step& step : plan.steps) {
    most = std::max(most, static_cast<double>(step.added.most_copied) * bytes_per_copied_position +
                              (counts_buffer && step.request->op->multiplies ? blas_buffer : 0));
  }
  return most;
}

// In bytes.
double memory_needed(const Plan& plan, const Backend& backend, const World& world,
                     std::optional<Index> tile, Scope scope) {
  const std::vector<Range> lifetimes = lifetimes_of(plan);
  std::vector<Occupancy> buffers;
  double wholes = 0;
  double blocks = 0;
  for (std::size_t id = 0; id < plan.values.size(); ++id) {
    const Value& value = plan.values[id];
    blocks += static_cast<double>(value.layout->mesh.size());
    if (value.view_of != no_value) continue;
    const double elements = total_elements(value);
    // Values in between mostly share the memory of a tensor or a gradient.
    const double weight = value.kept ? 1.25 : 0.5;
    buffers.push_back(
        {lifetimes[id], elements * static_cast<double>(size_of(value.dtype)) * weight});
    if (value.kept && !tile) wholes += elements;
  }
  for (const NamedValue& given : givens_of(plan)) {
    if (tile && !FillGenerator::can_make(given.tensor->fill))
      wholes += total_elements(plan.values[given.value]);
  }
  constexpr double bytes_per_whole_element = 48;
  constexpr double bytes_per_tile_element = 128;
  constexpr double bytes_per_block = 600;
  const int processes = scope == Scope::machine ? world.processes_on_node() : 1;
  const double share = static_cast<double>(processes) / world.size();
  const double peak = peak_of(buffers);
  // A tiny case's messages weigh nothing, and counting them would slow a sweep.
  const bool is_tiny = peak < 1e6 && blocks * static_cast<double>(plan.world_size) < 1e4;
  const MessageBytes messages = is_tiny ? MessageBytes() : message_bytes(plan, world);
  return (backend.on_host() ? peak * share : 0) +
         staging_memory(messages, backend, world, processes) +
         (messages.bound + messages.listed) * share + kernel_memory(plan, backend, scope) +
         std::min(blocks * bytes_per_block * share, 1e9) +
         (world.is_root() ? wholes * bytes_per_whole_element : 0) +
         static_cast<double>(tile.value_or(0) * processes) * bytes_per_tile_element;
}

double limit_of(Scope scope) {
  return scope == Scope::machine ? machine_memory() : memory_left_by_ulimit();
}

std::optional<Scope> scope_exceeded(const Plan& plan, const Backend& backend, const World& world,
                                    std::optional<Index> tile) {
  for (const Scope scope : {Scope::machine, Scope::process}) {
    const double limit = limit_of(scope);
    if (limit != HUGE_VAL && memory_needed(plan, backend, world, tile, scope) > limit) return scope;
  }
  return std::nullopt;
}

}  // namespace

bool fits_in_memory(const Plan& plan, const Backend& backend, const World& world,
                    std::optional<Index> tile) {
  return !scope_exceeded(plan, backend, world, tile);
}

void require_memory(const Plan& plan, const Backend& backend, const World& world,
                    std::optional<Index> tile) {
  // Even where it fits, such a case spends minutes on positions that hold no data.
  for (const Step& step : plan.steps) {
    if (step.added.most <= 1 << 28) continue;
    fail(Code::too_large, step.request->path + "params",
         "they add {} positions to a dimension, and a run lays out at most 2^28. `distop plan` "
         "shows the case without any data.",
         step.added.most);
  }
  const std::optional<Scope> scope = scope_exceeded(plan, backend, world, tile);
  if (!scope) return;
  const double needed = memory_needed(plan, backend, world, tile, *scope);
  const Index messages =
      traffic_of(plan, plan.forward).messages + traffic_of(plan, plan.backward).messages;
  std::string advice;
  if (static_cast<double>(messages) * sizeof(BoundMove::Copy) > needed / 4) {
    advice = fmt::format(" Much of that is for its {}: fewer ranks send fewer.",
                         counted(messages, "message"));
  } else if (!tile && memory_needed(plan, backend, world, default_tile, *scope) < needed / 2) {
    advice =
        " Without --dump, --print or a plugin's op, a run is checked in tiles and needs far less.";
  }
  fail(Code::too_large, "",
       "this case needs about {} of memory {} {}. Use a smaller shape or more machines; `distop "
       "plan` shows its layouts without any data.{}",
       bytes_text(needed),
       scope == Scope::machine ? "on this machine, which has" : "in a process, and ulimit leaves",
       bytes_text(limit_of(*scope)), advice);
}

}  // namespace distop

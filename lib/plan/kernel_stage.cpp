#include "plan/kernel_stage.hpp"

namespace distop {
namespace {

View by_loops(const View& view, const Operand& operand, const Dims& extents) {
  const int loops = extents.size();
  View result{view.data, view.dtype, Dims::filled(loops, 1), Dims::filled(loops, 0),
              Dims::filled(loops, 0)};
  for (int d = 0; d < view.shape.size(); ++d) {
    const Dims& own = operand.dims[d].loops;
    Index stride = view.strides[d];
    for (int i = own.size() - 1; i >= 0; --i) {
      result.shape[own[i]] = own.size() == 1 ? view.shape[d] : extents[own[i]];
      result.strides[own[i]] = stride;
      result.origin[own[i]] = own.size() == 1 ? view.origin[d] : 0;
      stride *= extents[own[i]];
    }
  }
  return result;
}

std::vector<View> by_loops(const std::vector<View>& views, const std::vector<Slot>& slots,
                           const Op& op, const Dims& extents) {
  std::vector<View> arranged;
  arranged.reserve(views.size());
  for (std::size_t i = 0; i < views.size(); ++i)
    arranged.push_back(by_loops(views[i], op.operands[slots[i].operand], extents));
  return arranged;
}

KernelStage stage_of_one(const BoundKernel& bound, const std::shared_ptr<const Op>& op,
                         const LayoutPtr& work, const LayoutPtr& made) {
  const auto run = [op, work, made, &kernel = *bound.kernel](const Blocks& blocks) {
    const Block loops = work->held_at(blocks.position);
    const auto run_on = [&](const std::vector<View>& reads, const std::vector<View>& writes) {
      kernel.run({.backend = blocks.backend,
                  .reads = reads,
                  .writes = writes,
                  .loops = loops,
                  .first_summand = made->summand_at(blocks.position) == 0});
    };
    if (!kernel.by_loops) return run_on(blocks.reads, blocks.writes);
    run_on(by_loops(blocks.reads, kernel.reads, *op, loops.shape()),
           by_loops(blocks.writes, kernel.writes, *op, loops.shape()));
  };
  KernelStage stage{.reads = bound.reads, .writes = bound.writes, .run = run};
  if (bound.kernel->scratch) {
    stage.scratch = [op, work, &kernel = *bound.kernel](Index position) {
      return kernel.scratch(work->local_shape(position));
    };
  }
  return stage;
}

// The list of views has what the stage writes, and then what it only reads.
KernelStage stage_of_maps(const std::vector<BoundKernel>& maps, const std::shared_ptr<const Op>& op,
                          const LayoutPtr& work) {
  std::vector<std::pair<ValueId, int>> listed;  // with the operand that it is seen as
  std::vector<Slot> slots;
  const auto place_of = [&](ValueId value, Slot slot) {
    const auto place = std::ranges::find(listed, std::pair(value, slot.operand)) - listed.begin();
    if (place == std::ssize(listed)) {
      listed.emplace_back(value, slot.operand);
      slots.push_back(slot);
    }
    return static_cast<int>(place);
  };
  std::vector<MapStep> steps;
  for (const BoundKernel& bound : maps) {
    steps.push_back(bound.kernel->map.value());
    steps.back().result = place_of(bound.writes[0], bound.kernel->writes[0]);
  }
  for (std::size_t m = 0; m < maps.size(); ++m) {
    for (std::size_t i = 0; i < maps[m].reads.size(); ++i)
      steps[m].arguments.push_back(place_of(maps[m].reads[i], maps[m].kernel->reads[i]));
  }
  KernelStage stage;
  for (std::size_t i = 0; i < listed.size(); ++i)
    (i < maps.size() ? stage.writes : stage.reads).push_back(listed[i].first);
  stage.run = [op, work, steps = std::move(steps), slots = std::move(slots)](const Blocks& blocks) {
    std::vector<View> views = blocks.writes;
    views.insert(views.end(), blocks.reads.begin(), blocks.reads.end());
    map(blocks.backend, steps, by_loops(views, slots, *op, work->local_shape(blocks.position)));
  };
  return stage;
}

double flops_of(const Kernel& kernel, const Dims& loops, const Dims& extents) {
  if (kernel.points) return kernel.flops * kernel.points(extents);
  double flops = kernel.flops;
  for (const Index loop : loops) flops *= static_cast<double>(extents[loop]);
  return flops;
}

}  // namespace

Dims loops_of(const Kernel& kernel, const Op& op) {
  Dims loops;
  for (const auto* slots : {&kernel.reads, &kernel.writes}) {
    for (const Slot slot : *slots) {
      for (const Access& access : op.operands[slot.operand].dims) {
        for (const Index loop : access.loops) {
          if (!loops.contains(loop)) loops.push_back(loop);
        }
      }
    }
  }
  return loops;
}

KernelStage stage_of(const std::vector<BoundKernel>& kernels, const std::shared_ptr<const Op>& op,
                     const LayoutPtr& work, const LayoutPtr& made) {
  KernelStage stage = kernels.size() == 1 ? stage_of_one(kernels[0], op, work, made)
                                          : stage_of_maps(kernels, op, work);
  std::vector<std::pair<const Kernel*, Dims>> loops;
  loops.reserve(kernels.size());
  for (const BoundKernel& bound : kernels)
    loops.emplace_back(bound.kernel, loops_of(*bound.kernel, *op));
  stage.flops = [op, work, loops = std::move(loops)](Index position) {
    const Dims extents = work->local_shape(position);
    double flops = 0;
    for (const auto& [kernel, own] : loops) flops += flops_of(*kernel, own, extents);
    return flops;
  };
  return stage;
}

std::string name_of(const std::vector<BoundKernel>& kernels) {
  Words names;
  for (const BoundKernel& bound : kernels) {
    if (names.empty() || names.back() != bound.kernel->name) names.push_back(bound.kernel->name);
  }
  return join(names);
}

}  // namespace distop

#include "runtime/host_access.hpp"

#include "core/tiles.hpp"
#include "kernels/compute.hpp"

namespace distop {
namespace {

// Calls `visit(slab, within, staged, host)`: a slab of the block, and room for it as float64 in the
// backend's memory and on the host, which may be one and the same.
template <typename Visit>
void for_each_staged_slab(Backend& backend, View block, Visit visit) {
  if (block.size() == 0) return;
  coalesce(&block, 1);
  const Index most = std::min(block.size(), slab_size(backend));
  const Scratch staged(backend, DType::float64, {most});
  const Buffer pinned = backend.on_host() ? Buffer() : backend.staging().take(staged.view.bytes());
  auto* host = reinterpret_cast<double*>(pinned ? pinned.get() : staged.view.data);

  for_each_slab(whole_box(block.shape), most, [&](const Box& slab, Range within) {
    visit(block.part(slab.start, slab.shape), within,
          View::dense(staged.view.data, DType::float64, slab.shape), host);
  });
}

Index bytes_of(const Array& array) { return array.size() * Index{sizeof(double)}; }

}  // namespace

void write_block(Backend& backend, const View& block,
                 const std::function<void(Range, double*)>& produce) {
  for_each_staged_slab(
      backend, block, [&](const View& slab, Range within, const View& staged, double* host) {
        produce(within, host);
        if (!backend.on_host())
          backend.upload(staged.data, reinterpret_cast<std::byte*>(host), staged.bytes());
        backend.copy(staged, slab);
        backend.synchronize();
      });
}

void read_block(Backend& backend, const View& block,
                const std::function<void(Range, const double*)>& consume) {
  for_each_staged_slab(
      backend, block, [&](const View& slab, Range within, const View& staged, double* host) {
        backend.copy(slab, staged);
        if (!backend.on_host())
          backend.download(reinterpret_cast<std::byte*>(host), staged.data, staged.bytes());
        backend.synchronize();
        consume(within, host);
      });
}

void copy_in(Backend& backend, const double* values, const View& block) {
  if (backend.on_host()) {
    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): a view that is only read
    return copy(backend, View::dense(const_cast<double*>(values), DType::float64, block.shape),
                block);
  }
  write_block(backend, block, [&](Range within, double* slab) {
    std::copy_n(values + within.start, within.length(), slab);
  });
}

void copy_out(Backend& backend, const View& block, double* values) {
  if (backend.on_host())
    return copy(backend, block, View::dense(values, DType::float64, block.shape));
  read_block(backend, block, [&](Range within, const double* slab) {
    std::copy_n(slab, within.length(), values + within.start);
  });
}

HostBlocks gather_blocks(Executor& executor, const std::vector<ValueId>& values) {
  World& world = executor.world();
  HostBlocks all;
  world.together([&] {
    executor.throw_if_failed();
    for (const ValueId id : values) {
      const Value& value = executor.plan().values[id];
      const Mesh& mesh = value.layout->mesh;
      BlockList& blocks = all[id];
      blocks.resize(mesh.size());
      for (Index position = 0; position < mesh.size(); ++position) {
        if (world.is_root() || world.owns(mesh.rank_at(position)))
          blocks[position] = Array::zeros(value.shape_at(position));
      }
      for (const LocalBlock& block : executor.storage().blocks(id))
        copy_out(executor.backend(), block.view, blocks[block.position].values.data());
    }
  });
  for (auto& [id, blocks] : all) {
    const Mesh& mesh = executor.plan().values[id].layout->mesh;
    for (Index position = 0; position < mesh.size(); ++position) {
      const int owner = world.owner(mesh.rank_at(position));
      Array& block = blocks[position];
      if (owner != 0 && world.is_root()) world.receive(owner, block.values.data(), bytes_of(block));
      if (owner != 0 && owner == world.process())
        world.send(0, block.values.data(), bytes_of(block));
    }
  }
  world.wait();
  if (!world.is_root()) all.clear();
  return all;
}

void write_parts(const Plan& plan, HostBlocks& blocks, const std::vector<BlockPart>& parts) {
  for (const BlockPart& part : parts) {
    const Value& value = plan.values[part.value];
    BlockList& list = blocks[part.value];
    while (std::ssize(list) < value.layout->mesh.size())
      list.push_back(Array::zeros(value.shape_at(std::ssize(list))));
    Array& block = list[part.position];
    copy_shared(part.box, part.values, whole_box(block.shape), block.values.data());
  }
}

void read_parts(const HostBlocks& blocks, const std::vector<BlockPart>& parts) {
  for (const BlockPart& part : parts) {
    const Array& block = blocks.at(part.value)[part.position];
    copy_shared(whole_box(block.shape), block.values.data(), part.box, part.values);
  }
}

}  // namespace distop

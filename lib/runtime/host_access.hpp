#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "core/array.hpp"
#include "runtime/block_part.hpp"
#include "runtime/executor.hpp"

// How the checks get data into and out of blocks. None of it uses a plan's moves.
namespace distop {

// In elements: what stays in the cache, or what is worth a transfer to a device.
inline Index slab_size(const Backend& backend) { return backend.on_host() ? 1 << 14 : 1 << 22; }

// Both go slab by slab, so that a large block needs no second copy. `within` is the slab's range of
// row-major offsets in the block.
void write_block(Backend& backend, const View& block,
                 const std::function<void(Range within, double* values)>& produce);
void read_block(Backend& backend, const View& block,
                const std::function<void(Range within, const double* values)>& consume);

// The same for all of a block at once.
void copy_in(Backend& backend, const double* values, const View& block);
void copy_out(Backend& backend, const View& block, double* values);

// By mesh position.
using BlockList = std::vector<Array>;

// Copies of all blocks of some values, on one process.
using HostBlocks = std::map<ValueId, BlockList>;

// All processes call it. Only the root gets the blocks.
HostBlocks gather_blocks(Executor& executor, const std::vector<ValueId>& values);
void read_parts(const HostBlocks& blocks, const std::vector<BlockPart>& parts);
// A value that is not there yet starts as zeros.
void write_parts(const Plan& plan, HostBlocks& blocks, const std::vector<BlockPart>& parts);

}  // namespace distop

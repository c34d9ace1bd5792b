#include "comm/peer_memory.hpp"

#include <sys/uio.h>

#include <array>
#include <climits>

namespace distop {
namespace {

// A block as the rows in which its bytes follow each other.
class Rows {
 public:
  explicit Rows(const View& block) : block_(block) {
    coalesce(&block_, 1);
    if (block_.strides.back() != 1) block_ = block_.with_dim(block_.shape.size());
    row_bytes_ = block_.shape.back() * size_of(block_.dtype);
  }

  // How far from byte `start` one system call can reach.
  Index reach(Index start) const { return (start / row_bytes_ + IOV_MAX) * row_bytes_; }

  std::size_t list(Range bytes) {
    const Index size = size_of(block_.dtype);
    std::size_t count = 0;
    for (Index at = bytes.start; at < bytes.stop;) {
      const Index offset = dot(unravel(at / size, block_.shape), block_.strides);
      const Index length = std::min(row_bytes_ - at % row_bytes_, bytes.stop - at);
      pieces_[count++] = {block_.data + offset * size + at % size,
                          static_cast<std::size_t>(length)};
      at += length;
    }
    return count;
  }
  const iovec* listed() const { return pieces_.data(); }

 private:
  View block_;
  Index row_bytes_;
  std::array<iovec, IOV_MAX> pieces_;
};

}  // namespace

bool read_peer_memory(int pid, const View& theirs, const View& ours) {
  if (theirs.bytes() != ours.bytes()) return false;
  Rows from(theirs);
  Rows to(ours);
  // A call may stop short: it moves at most 2 GiB.
  for (Index done = 0; done < ours.bytes();) {
    const Range bytes{done, std::min({from.reach(done), to.reach(done), ours.bytes()})};
    const Index read =
        process_vm_readv(pid, to.listed(), to.list(bytes), from.listed(), from.list(bytes), 0);
    if (read <= 0) return false;
    done += read;
  }
  return true;
}

}  // namespace distop

#include <array>
#include <numeric>

#include "comm/world_mpi.hpp"

// The calls that all processes of a world make together. Each is one of MPI's collectives.
namespace distop {
namespace {

// What a collective carries of a text: its length, and as much of it as fits. Most texts fit, so
// they need no round to agree on lengths. The rest of a longer one follows by itself.
struct Head {
  static constexpr Index room = 504;

  Index length = 0;
  std::array<char, room> start{};

  Index rest() const { return std::max<Index>(length - room, 0); }
};

Head head_of(std::string_view text) {
  Head head{.length = std::ssize(text)};
  text.copy(head.start.data(), Head::room);
  return head;
}

// With room for the rest.
std::string text_of(const Head& head) {
  std::string text(head.start.data(), head.length - head.rest());
  text.resize(head.length);
  return text;
}

void send_rest(World& world, int to, std::string_view text) {
  if (std::ssize(text) > Head::room)
    world.send(to, &text[Head::room], std::ssize(text) - Head::room);
}

void receive_rest(World& world, int from, std::string& text) {
  if (std::ssize(text) > Head::room)
    world.receive(from, &text[Head::room], std::ssize(text) - Head::room);
}

std::vector<int> starts_of(const std::vector<int>& lengths) {
  std::vector<int> starts(lengths.size());
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  return starts;
}

std::string encoded(const Error& error) {
  return static_cast<char>(error.code()) + std::to_string(error.path().size()) + ':' +
         error.path() + error.what();
}

Error decoded(const std::string& bytes) {
  const std::size_t start = bytes.find(':', 1) + 1;
  const std::size_t length = std::stoul(bytes.substr(1, start - 2));
  return {static_cast<Code>(bytes[0]), bytes.substr(start, length), bytes.substr(start + length)};
}

}  // namespace

void World::broadcast(std::string& bytes, int from) {
  if (size_ == 1) return;
  const auto post = [&](void* data, Index count) {
    mpi_->post_collective([&](MPI_Request* request) {
      MPI_Ibcast(data, static_cast<int>(count), MPI_BYTE, from, mpi_->group, request);
    });
  };
  Head head = head_of(bytes);
  post(&head, sizeof head);
  wait(/*patient=*/true);
  if (process_ != from) bytes = text_of(head);
  for (Index at = Head::room; at < head.length; at += mpi_->longest_piece)
    post(&bytes[at], std::min(mpi_->longest_piece, head.length - at));
  wait();
}

std::string World::scatter(const std::vector<std::string_view>& bytes) {
  if (size_ == 1) return std::string(bytes[0]);
  std::vector<Head> heads(bytes.size());
  std::ranges::transform(bytes, heads.begin(), head_of);
  Head head;
  mpi_->post_collective([&](MPI_Request* request) {
    MPI_Iscatter(heads.data(), sizeof head, MPI_BYTE, &head, sizeof head, MPI_BYTE, 0, mpi_->group,
                 request);
  });
  for (int peer = 1; is_root() && peer < size_; ++peer) send_rest(*this, peer, bytes[peer]);
  wait(/*patient=*/!is_root());
  if (is_root()) return std::string(bytes[0]);
  std::string own = text_of(head);
  receive_rest(*this, 0, own);
  wait();
  return own;
}

std::vector<std::string> World::gather(const std::string& bytes) {
  if (size_ == 1) return {bytes};
  const Head head = head_of(bytes);
  std::vector<Head> heads(is_root() ? size_ : 0);
  mpi_->post_collective([&](MPI_Request* request) {
    MPI_Igather(&head, sizeof head, MPI_BYTE, heads.data(), sizeof head, MPI_BYTE, 0, mpi_->group,
                request);
  });
  if (!is_root()) send_rest(*this, 0, bytes);
  wait();
  if (!is_root()) return {};
  std::vector<std::string> all(size_);
  all[0] = bytes;
  for (int peer = 1; peer < size_; ++peer) {
    all[peer] = text_of(heads[peer]);
    receive_rest(*this, peer, all[peer]);
  }
  wait();
  return all;
}

std::string World::exchange(const std::vector<std::string>& bytes) {
  if (size_ == 1) return bytes[0];
  std::string sent;
  std::vector<int> sent_lengths;
  for (const std::string& part : bytes) {
    sent += part;
    sent_lengths.push_back(static_cast<int>(part.size()));
  }
  std::vector<int> lengths(size_);
  mpi_->post_collective([&](MPI_Request* request) {
    MPI_Ialltoall(sent_lengths.data(), 1, MPI_INT, lengths.data(), 1, MPI_INT, mpi_->group,
                  request);
  });
  wait();
  const std::vector<int> sent_starts = starts_of(sent_lengths);
  const std::vector<int> starts = starts_of(lengths);
  std::string received(starts.back() + lengths.back(), '\0');
  mpi_->post_collective([&](MPI_Request* request) {
    MPI_Ialltoallv(sent.data(), sent_lengths.data(), sent_starts.data(), MPI_BYTE, received.data(),
                   lengths.data(), starts.data(), MPI_BYTE, mpi_->group, request);
  });
  wait();
  return received;
}

int World::least(int own) {
  if (size_ == 1) return own;
  // A reduction goes up a tree and down again. A few processes are quicker to tell each other.
  constexpr int few = 16;
  std::vector<int> all(size_ <= few ? size_ : 1);
  mpi_->post_collective([&](MPI_Request* request) {
    if (size_ <= few) {
      MPI_Iallgather(&own, 1, MPI_INT, all.data(), 1, MPI_INT, mpi_->group, request);
    } else {
      MPI_Iallreduce(&own, all.data(), 1, MPI_INT, MPI_MIN, mpi_->group, request);
    }
  });
  wait(/*patient=*/true);
  return std::ranges::min(all);
}

void World::together(const std::function<void()>& action) {
  std::string failure;
  try {
    action();
  } catch (...) {
    const Error error = current_error();
    const std::string where = is_root() ? "" : name() + ": ";
    failure = encoded({error.code(), error.path(), where + error.what()});
  }
  const int first_failed = least(failure.empty() ? size_ : process_);
  if (first_failed == size_) return;
  broadcast(failure, first_failed);
  throw decoded(failure);
}

std::string World::from_root(const std::function<std::string()>& action) {
  std::string bytes;  // the last of them says whether the others are an error
  try {
    if (is_root()) bytes = action() + '\0';
  } catch (...) {
    bytes = encoded(current_error()) + '\1';
  }
  broadcast(bytes);
  const bool has_failed = bytes.back() != 0;
  bytes.pop_back();
  if (has_failed) throw decoded(bytes);
  return bytes;
}

}  // namespace distop

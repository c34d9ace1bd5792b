#include "comm/mail.hpp"

#include <deque>

#include "comm/world_mpi.hpp"
#include "core/error.hpp"

namespace distop {

struct Mail::Letters {
  struct Letter {
    std::string bytes;
    MPI_Request request = MPI_REQUEST_NULL;

    bool is_delivered() {
      int done = 0;
      MPI_Test(&request, &done, MPI_STATUS_IGNORE);
      return done != 0;
    }
  };

  std::deque<Letter> outgoing;
  std::deque<Letter> incoming;
};

Mail::Mail() : letters_(std::make_unique<Letters>()) {}
Mail::~Mail() = default;

void Mail::post(int to, std::string bytes) {
  DISTOP_ASSERT(bytes.size() <= INT32_MAX, "a letter is longer than MPI can count");
  const auto held = MpiLock::of_process().borrow();
  auto& letter = letters_->outgoing.emplace_back(Letters::Letter{std::move(bytes)});
  MPI_Isend(letter.bytes.data(), static_cast<int>(letter.bytes.size()), MPI_BYTE, to, mail_tag,
            MPI_COMM_WORLD, &letter.request);
}

std::vector<std::string> Mail::collect() {
  const auto held = MpiLock::of_process().borrow();
  auto& [outgoing, incoming] = *letters_;
  while (!outgoing.empty() && outgoing.front().is_delivered()) outgoing.pop_front();
  for (;;) {
    int is_there = 0;
    MPI_Status status;
    MPI_Iprobe(MPI_ANY_SOURCE, mail_tag, MPI_COMM_WORLD, &is_there, &status);
    if (is_there == 0) break;
    int length = 0;
    MPI_Get_count(&status, MPI_BYTE, &length);
    auto& letter = incoming.emplace_back(Letters::Letter{std::string(length, '\0')});
    MPI_Irecv(letter.bytes.data(), length, MPI_BYTE, status.MPI_SOURCE, mail_tag, MPI_COMM_WORLD,
              &letter.request);
  }
  std::vector<std::string> arrived;
  for (; !incoming.empty() && incoming.front().is_delivered(); incoming.pop_front())
    arrived.push_back(std::move(incoming.front().bytes));
  return arrived;
}

bool Mail::is_all_sent() const {
  const auto held = MpiLock::of_process().borrow();
  return letters_->outgoing.empty();
}

}  // namespace distop

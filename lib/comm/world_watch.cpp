#include <chrono>
#include <thread>

#include "comm/world_mpi.hpp"
#include "core/text.hpp"

// What the watchdogs of a world's processes tell each other.
namespace distop {
namespace {

// One that has arrived, with its sender.
std::optional<std::pair<int, std::string>> take_text(MPI_Comm group, int tag) {
  int arrived = 0;
  MPI_Status status;
  // The first probe may only drive the message in.
  for (int i = 0; i < 2; ++i) MPI_Iprobe(MPI_ANY_SOURCE, tag, group, &arrived, &status);
  if (arrived == 0) return std::nullopt;
  int length = 0;
  MPI_Get_count(&status, MPI_BYTE, &length);
  std::string text(length, '\0');
  MPI_Recv(text.data(), length, MPI_BYTE, status.MPI_SOURCE, tag, group, MPI_STATUS_IGNORE);
  return std::pair(status.MPI_SOURCE, std::move(text));
}

}  // namespace

void World::note_activity(const std::string* activity,
                          std::span<const std::pair<Index, Index>> waits) {
  const auto held = mpi_->lock();
  mpi_->activity = activity;
  mpi_->waits = waits;
}

std::string World::activity() {
  constexpr std::size_t most_listed = 4;
  const bool in_stage = mpi_->activity != nullptr;
  Words waiting;
  for (std::size_t i = 0; i < mpi_->requests.size() && waiting.size() < most_listed; ++i) {
    int done = 0;
    MPI_Request_get_status(mpi_->requests[i], &done, MPI_STATUS_IGNORE);
    if (done != 0) continue;
    if (mpi_->peers[i] == Mpi::everyone) {
      waiting.emplace_back("waits for the others");
      continue;
    }
    const auto pair = std::ranges::find(mpi_->waits, mpi_->peers[i],
                                        [&](const auto& wait) { return owner(wait.second); });
    const std::string text =
        pair == mpi_->waits.end()
            ? fmt::format("waits for process {}", first_in_run_ + mpi_->peers[i])
            : fmt::format("rank {} waits for rank {}", pair->first, pair->second);
    if (std::ranges::find(waiting, text) == waiting.end()) waiting.push_back(text);
  }
  return fmt::format("{} is in {} and {}", name(),
                     in_stage ? "stage \"" + *mpi_->activity + "\"" : "the checks",
                     waiting.empty() ? "waits for no one" : join(waiting));
}

std::vector<std::string> World::ask_activities() {
  if (!allows_second_thread_) return {"this MPI allows no second thread to ask who is waiting"};
  const auto held = mpi_->lock_for_watchdog();
  std::vector<std::string> answers(size_);
  answers[0] = activity();
  for (int peer = 1; peer < size_; ++peer) {
    answers[peer] = fmt::format("process {} does not answer", first_in_run_ + peer);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Isend(nullptr, 0, MPI_BYTE, peer, question_tag, mpi_->group, &request);
    MPI_Request_free(&request);
  }
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  for (int missing = size_ - 1; missing > 0 && std::chrono::steady_clock::now() < deadline;) {
    auto answer = take_text(mpi_->group, answer_tag);
    if (!answer) {
      std::this_thread::sleep_for(std::chrono::microseconds(100));
      continue;
    }
    answers[answer->first] = std::move(answer->second);
    --missing;
  }
  return answers;
}

void World::answer_if_asked() {
  if (!allows_second_thread_) return;
  const auto held = mpi_->lock_for_watchdog();
  if (!take_text(mpi_->group, question_tag)) return;
  const std::string answer = activity();
  MPI_Send(answer.data(), static_cast<int>(answer.size()), MPI_BYTE, 0, answer_tag, mpi_->group);
}

bool World::send_last_words(const std::string& words) {
  if (!allows_second_thread_) return false;
  const auto held = mpi_->lock_for_watchdog();
  MPI_Send(words.data(), static_cast<int>(words.size()), MPI_BYTE, 0, last_words_tag, mpi_->group);
  return true;
}

std::optional<std::string> World::take_last_words() {
  if (size_ == 1 || !allows_second_thread_) return std::nullopt;
  const auto held = mpi_->lock_for_watchdog();
  const auto words = take_text(mpi_->group, last_words_tag);
  return words ? std::optional(words->second) : std::nullopt;
}

}  // namespace distop

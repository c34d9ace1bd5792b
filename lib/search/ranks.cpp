#include "search/ranks.hpp"

#include <numeric>

#include "runtime/executor.hpp"

namespace distop {
namespace {

// Ranks that have the same to say share an entry.
using LinesByRanks = std::vector<std::pair<std::vector<Index>, Words>>;

void add_lines(LinesByRanks& all, const std::vector<Index>& ranks, const Words& lines) {
  auto found = std::ranges::find(all, lines, &LinesByRanks::value_type::second);
  if (found == all.end()) found = all.insert(found, {{}, lines});
  found->first.insert(found->first.end(), ranks.begin(), ranks.end());
}

void append_section(Words& text, const LinesByRanks& all, std::string_view verb) {
  for (const auto& [ranks, lines] : all) {
    text.push_back(fmt::format("{} {}{}", ranks_text(ranks), verb, lines.empty() ? "" : ":"));
    for (const std::string& line : lines) text.push_back("  " + line);
  }
}

// A crash is the cause where there is one, since the others then raise for the lost connection.
RanksFailure failure_of(const std::vector<Answer>& answers,
                        const std::function<std::vector<Index>(Index worker)>& ranks_of,
                        double seconds) {
  std::map<Answer::State, LinesByRanks> by_state;
  RanksFailure failure;
  for (Index n = 0; n < std::ssize(answers); ++n) {
    add_lines(by_state[answers[n].state], ranks_of(n), answers[n].lines);
    if (!answers[n].place.empty()) failure.places.push_back(answers[n].place);
  }
  Answer::State cause = Answer::waiting;
  for (const Answer::State state : {Answer::refused, Answer::raised, Answer::ended}) {
    if (by_state.contains(state)) cause = state;
  }
  failure.is_refusal = cause == Answer::refused && by_state.size() == 1;
  const Answer& first = *std::ranges::find(answers, cause, &Answer::state);
  if (cause == Answer::ended) failure.error = first.lines.at(0);
  if (first.reply.head.contains("raised")) failure.error = first.reply.head["raised"]["type"];

  Check& check = failure.check;
  check.kind = cause == Answer::waiting ? Check::Kind::hang : Check::Kind::raised;
  check.passed = false;
  for (const auto& [ranks, lines] : by_state[cause])
    check.ranks.insert(check.ranks.end(), ranks.begin(), ranks.end());
  std::ranges::sort(check.ranks);
  Words text;
  if (cause == Answer::waiting) {
    append_section(text, by_state[cause], fmt::format("still waiting after {:.1f} s", seconds));
    append_section(text, by_state[Answer::replied], "returned");
  } else {
    append_section(text, by_state[cause], cause == Answer::ended ? "ended" : "raised");
  }
  check.note = join(text, "\n");
  if (cause == Answer::refused && !failure.is_refusal)
    check.diagnosis = "Only some ranks refuse the case. Either all must, or none.";
  if (cause == Answer::waiting && !by_state[Answer::replied].empty()) {
    check.diagnosis =
        "Some ranks have returned while others wait. The likely cause is a collective, or a "
        "message, that not every rank takes part in.";
  }
  if (cause == Answer::waiting && std::ranges::all_of(answers, is_computing_at, &Answer::place))
    check.diagnosis = "All ranks are still computing. Raise --timeout if they are only slow.";
  return failure;
}

// A rank without a block gets a tensor without elements.
Array block_of_rank(const Plan& plan, const HostBlocks& blocks, ValueId value, Index rank) {
  const std::optional<Index> position = plan.values[value].layout->mesh.position_of(rank);
  return position ? blocks.at(value)[*position] : Array::zeros({0});
}

}  // namespace

PoolKind pool_kind(const Declaration& declaration, Index ranks) {
  switch (declaration.framework) {
    case Framework::torch: return {ranks, declaration.mpi, {"distop._torch"}};
    // DTensor imports the compiler at its first op.
    case Framework::dtensor: return {ranks, false, {"distop._dtensor", "torch._dynamo"}};
    case Framework::jax: return {1, false, {}};
  }
  DISTOP_UNREACHABLE();
}

std::string ranks_text(const std::vector<Index>& ranks) {
  Words numbers;
  for (const Index rank : ranks) numbers.push_back(std::to_string(rank));
  return fmt::format("{} {}", ranks.size() == 1 ? "rank" : "ranks", join(numbers));
}

Ranks::Ranks(Workers& workers, const Declaration& declaration, Json case_json, Patience patience)
    : case_(std::move(case_json)),
      patience_(std::move(patience)),
      size_(volume(Node(case_["mesh"]["shape"], "").dims(1))),
      pool_(workers.ranks(pool_kind(declaration, size_))) {
  take_output();  // of earlier cases
  if (!pool_.is_new(to_text(Json{case_["file"], case_["framework"], case_["mesh"]}))) return;
  const Packet request{{{"do", "prepare"}, {"case", case_}}};
  const std::vector<Answer> answers =
      pool_.ask(std::vector(pool_.size(), request), {workers.seconds_to_load()});
  if (std::ranges::count(answers, Answer::replied, &Answer::state) == pool_.size()) return;
  pool_.end();
  const RanksFailure failure =
      failure_of(answers, std::bind_front(&Ranks::ranks_of, this), workers.seconds_to_load());
  fail(Code::runtime, "", "the ranks cannot load the file and make their mesh:{}{}",
       indented(split(failure.check.note, '\n')), indented(take_output()));
}

// JAX has all ranks in one process.
std::vector<Index> Ranks::ranks_of(Index worker) const {
  std::vector<Index> ranks(size_ / pool_.size());
  std::iota(ranks.begin(), ranks.end(), worker);
  return ranks;
}

Packet Ranks::request_for(Index worker, Direction direction, const Plan& plan,
                          const HostBlocks& blocks) const {
  const bool is_forward = direction == Direction::forward;
  Packet request{{{"do", is_forward ? "forward" : "backward"}}};
  if (is_forward) {
    request.head["case"] = case_;
    for (const Index rank : ranks_of(worker)) request.head["held"].push_back(held_json(plan, rank));
  }
  for (const Use& use : is_forward ? plan.steps[0].inputs : plan.steps[0].outputs) {
    const Tensor& tensor = plan.tensors[use.tensor];
    const ValueId value = is_forward ? tensor.value : tensor.incoming;
    Json numbers = Json::array();
    for (const Index rank : ranks_of(worker)) {
      numbers.push_back(
          value == no_value ? Json() : Json(request.add(block_of_rank(plan, blocks, value, rank))));
    }
    request.head["data"].push_back(std::move(numbers));
  }
  return request;
}

std::vector<RankResult> Ranks::run(Direction direction, const Plan& plan,
                                   const HostBlocks& blocks) {
  const bool is_forward = direction == Direction::forward;
  std::vector<Packet> requests;
  requests.reserve(pool_.size());
  for (Index n = 0; n < pool_.size(); ++n)
    requests.push_back(request_for(n, direction, plan, blocks));
  const double start = now_in_seconds();
  std::vector<Answer> answers = pool_.ask(requests, patience_);
  const double seconds = now_in_seconds() - start;
  if (std::ranges::count(answers, Answer::replied, &Answer::state) < pool_.size()) {
    RanksFailure failure = failure_of(answers, std::bind_front(&Ranks::ranks_of, this), seconds);
    failure.check.aspect = is_forward ? "the forward pass" : "the backward pass";
    // Messages may be under way that no rank will receive.
    if (!failure.is_refusal) pool_.end();
    throw std::move(failure);
  }
  seconds_ = std::max(seconds_, seconds);

  std::vector<RankResult> results(
      (is_forward ? plan.steps[0].outputs : plan.steps[0].inputs).size());
  for (Index n = 0; n < pool_.size(); ++n) {
    Packet& reply = answers[n].reply;
    const Json& sent = reply.head["results"];
    if (sent.size() != results.size()) {
      RanksFailure failure;
      failure.check.kind = Check::Kind::shape;
      failure.check.passed = false;
      failure.check.aspect = "the forward pass";
      failure.check.ranks = ranks_of(n);
      failure.check.note = fmt::format("{} returned {}, not {}.", ranks_text(ranks_of(n)),
                                       counted(std::ssize(sent), "result"), results.size());
      throw std::move(failure);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      for (const Json& block : sent[i]["blocks"])
        results[i].blocks.push_back(read_returned(reply, block));
      // A rank that has returned None knows no layout.
      if (results[i].shape) continue;
      results[i].layout = sent[i].value("layout", Json());
      if (sent[i].contains("shape")) results[i].shape = Node(sent[i]["shape"], "").dims(0);
    }
  }
  return results;
}

Words Ranks::take_output() {
  LinesByRanks all;
  for (Index n = 0; n < pool_.size(); ++n) {
    if (const Words lines = pool_.take_output(n); !lines.empty())
      add_lines(all, ranks_of(n), lines);
  }
  Words text;
  append_section(text, all, "printed");
  return text;
}

}  // namespace distop

#include "scenario/partitions.hpp"

#include <chrono>

#include "scenario/marks.hpp"
#include "scenario/read.hpp"

namespace distop {
namespace {

constexpr std::size_t most_reported = 10;
constexpr std::size_t most_partitions = 100000;

void add_partitions(const Dims& shape, const Dims& start, Index ranks, std::vector<Dims>& all) {
  const Index extent = std::max<Index>(shape[start.size()], 1);
  if (start.size() + 1 == shape.size()) {
    if (ranks <= extent) all.push_back(joined(start, {ranks}));
    return;
  }
  // Divisors come in pairs, so a million ranks take a thousand trials.
  for (Index small = 1; small * small <= ranks && all.size() <= most_partitions; ++small) {
    if (ranks % small != 0) continue;
    const Index large = ranks / small;
    if (small <= extent) add_partitions(shape, joined(start, {small}), large, all);
    if (large <= extent && large != small)
      add_partitions(shape, joined(start, {large}), small, all);
  }
}

// Returns whether the object stated one.
bool erase_layout(Json& object) {
  std::size_t erased = 0;
  for (const std::string& key : layout_keys) erased += object.erase(key);
  return erased > 0;
}

// Returns the paths of those that there were.
Words erase_layouts(Json& json) {
  Words paths;
  for (const std::string group : {"inputs", "outputs", "tensors"}) {
    if (!json.contains(group) || !json[group].is_object()) continue;
    for (auto& [name, tensor] : json[group].get_ref<Json::object_t&>()) {
      if (!tensor.is_object()) continue;
      const std::string path = fmt::format("{}.{}", group, name);
      if (erase_layout(tensor)) paths.push_back(path);
      const auto grad = tensor.find("grad");
      if (grad == tensor.end() || !grad->is_object()) continue;
      if (erase_layout(*grad)) paths.push_back(path + ".grad");
      if (grad->empty()) tensor.erase("grad");
    }
  }
  if (json.erase("work") > 0) paths.emplace_back("work");
  const bool has_steps = json.contains("steps") && json["steps"].is_array();
  for (std::size_t s = 0; has_steps && s < json["steps"].size(); ++s) {
    Json& step = json["steps"][s];
    if (step.is_object() && step.erase("work") > 0)
      paths.push_back(fmt::format("steps[{}].work", s));
  }
  for (const char* key : {"mesh", "ranks"}) json.erase(key);
  return paths;
}

void refuse_collective(const Json& json) {
  const Json inputs = json.value("inputs", Json());
  if (std::ranges::any_of(inputs, [](const Json& input) { return input.contains("local_shape"); }))
    fail(Code::unsupported, "inputs", "--search cuts a whole tensor, and a collective has none.");
}

const TensorRequest& first_input_of(const Case& source) {
  const StepRequest& step = source.steps[0];
  const auto input = std::ranges::find(source.inputs, step.in[0], &TensorRequest::name);
  if (input != source.inputs.end() && input->shape) return *input;
  make_plan(source);  // which usually has a better word for it
  fail(Code::missing_key, "inputs." + step.in[0] + ".shape", "--search needs this shape.");
}

struct Candidate {
  Dims partition;
  Cost cost;
};

// Of two that are estimated alike, the one that sends less comes first, and then the smaller. The
// order of a sum can change its last bits, so times are compared as floats.
auto order_of(const Candidate& candidate) {
  const Cost& cost = candidate.cost;
  return std::tuple(static_cast<float>(cost.seconds()), cost.bytes_sent(), cost.peak_bytes);
}

class Searcher {
 public:
  Searcher(const Entry& entry, const PartitionSearch& search) : search_(search), base_(entry) {
    refuse_collective(entry.json);
    ranking_.inferred = erase_layouts(base_.json);
    for (const char* key : {"expect", "xfail"}) {
      if (base_.json.contains(key)) expectations_[key] = base_.json[key];
      base_.json.erase(key);
    }
    const Case source = read_case(base_.json, base_.folder(), 0);
    const TensorRequest& input = first_input_of(source);
    input_ = input.name;
    std::erase(ranking_.inferred, input.path);
    const Json::json_pointer split("/inputs/" + input_ + "/split");
    if (entry.json.contains(split)) base_.json[split] = entry.json[split];
    partitions_ = partitions_of(*input.shape, search.ranks);
    ranking_.tried = std::ssize(partitions_);
    if (!partitions_.empty()) return;
    fail(Code::empty_block, input.path + ".shape",
         "no partition cuts {} into {} that each have an element.", to_text(*input.shape),
         counted(search.ranks, "block"));
  }

  std::vector<Entry> best(double seconds) {
    std::vector<Candidate> candidates = estimate_all(seconds);
    if (candidates.empty()) {
      Entry refused = entry_of(partitions_[0]);  // its plan will say why
      refused.json.update(expectations_);
      return {refused};
    }
    const double least = std::ranges::min(candidates, {}, peak_of).cost.peak_bytes;
    ranking_.beyond_memory =
        static_cast<Index>(std::erase_if(candidates, [&](const Candidate& each) {
          return each.cost.peak_bytes > search_.memory.value_or(HUGE_VAL);
        }));
    if (candidates.empty()) {
      fail(Code::too_large, "", "no partition over {} fits --memory {}: the smallest needs {}.",
           counted(search_.ranks, "rank"), bytes_text(search_.memory.value()), bytes_text(least));
    }
    std::ranges::stable_sort(candidates, {}, order_of);
    candidates.resize(std::min(candidates.size(), most_reported));
    std::vector<Entry> entries;
    for (const Candidate& candidate : candidates) {
      ++ranking_.place;
      entries.push_back(entry_of(candidate.partition));
      entries.back().sweep = base_.name;
      entries.back().ranking = ranking_;
    }
    return entries;
  }

 private:
  static double peak_of(const Candidate& candidate) { return candidate.cost.peak_bytes; }

  Entry entry_of(const Dims& partition) const {
    Entry entry = base_;
    const Json parts = std::vector(partition.begin(), partition.end());
    entry.json["inputs"][input_]["partition"] = parts;
    entry.name = fmt::format("{}{}{}]", base_.name, partition_mark, to_text(parts));
    entry.json["name"] = entry.name;
    return entry;
  }

  std::vector<Candidate> estimate_all(double seconds) {
    const auto start = std::chrono::steady_clock::now();
    std::vector<Candidate> candidates;
    for (const Dims& partition : partitions_) {
      if (std::chrono::steady_clock::now() - start > std::chrono::duration<double>(seconds)) {
        fail(Code::timeout, "",
             "the search timed out after {:g} s, at {} of {} partitions. Raise --timeout.", seconds,
             &partition - partitions_.data(), partitions_.size());
      }
      try {
        const Case source = read_case(entry_of(partition).json, base_.folder(), 0);
        candidates.push_back({partition, costs_of(make_plan(source), search_.rates).whole});
      } catch (const Error&) {
        ++ranking_.refused;
      }
    }
    return candidates;
  }

  const PartitionSearch& search_;
  Entry base_;                          // with no layout
  Json expectations_ = Json::object();  // which hold for its own layouts, or for a refusal of all
  std::string input_;
  std::vector<Dims> partitions_;
  Ranking ranking_;
};

}  // namespace

std::vector<Dims> partitions_of(const Dims& shape, Index ranks) {
  std::vector<Dims> all;
  if (shape.empty()) return ranks == 1 ? std::vector{Dims()} : all;
  add_partitions(shape, {}, ranks, all);
  if (all.size() > most_partitions) {
    fail(Code::too_large, "", "{} has more than the limit of {} partitions over {} ranks.",
         to_text(shape), most_partitions, ranks);
  }
  // Outer dimensions first: among equals, their blocks are the more contiguous.
  std::ranges::sort(
      all, [](const Dims& a, const Dims& b) { return std::ranges::lexicographical_compare(b, a); });
  return all;
}

std::vector<Entry> best_partitions(const Entry& entry, const PartitionSearch& search) {
  if (entry.error) return {entry};
  try {
    const Marks marks = read_marks(entry.json);
    if (!marks.skip.empty()) return {entry};
    return Searcher(entry, search).best(marks.timeout.value_or(search.seconds));
  } catch (...) {
    Entry refused = entry;
    refused.error = current_error();
    return {refused};
  }
}

std::string pack_entries(const std::vector<Entry>& entries) {
  Json all = Json::array();
  for (const auto& [name, file, json, error, sweep, ranking] : entries) {
    Json& fields =
        all.emplace_back(Json{{"name", name}, {"file", file}, {"json", json}, {"sweep", sweep}});
    if (error) fields["error"] = {error->code(), error->path(), error->what()};
    if (!ranking) continue;
    fields["ranking"] = {ranking->place, ranking->tried, ranking->refused, ranking->beyond_memory,
                         ranking->inferred};
  }
  std::string bytes;
  Json::to_msgpack(all, bytes);
  return bytes;
}

std::vector<Entry> unpack_entries(const std::string& bytes) {
  std::vector<Entry> entries;
  for (Json& fields : Json::from_msgpack(bytes)) {
    Entry& entry = entries.emplace_back(
        Entry{fields["name"], fields["file"], fields["json"], {}, fields["sweep"]});
    if (const Json& error = fields["error"]; !error.is_null())
      entry.error.emplace(error[0], error[1], error[2]);
    if (const Json& ranking = fields["ranking"]; !ranking.is_null())
      entry.ranking = Ranking{ranking[0], ranking[1], ranking[2], ranking[3], ranking[4]};
  }
  return entries;
}

}  // namespace distop

#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "data/fill.hpp"
#include "scenario/sweep.hpp"

namespace distop {

// A scenario file's bytes, or why they could not be read.
struct Document {
  std::string file;
  std::string bytes;
  std::optional<Code> failure;  // `bytes` is then the message
};

// A folder gives its *.json, recursively and sorted; "-" is stdin.
std::vector<Document> read_documents(const Words& paths);

using Overrides = std::vector<std::pair<std::string, Json>>;

// Where a case stands among the partitions that a search has tried.
struct Ranking {
  Index place = 0;  // from 1
  Index tried = 0;
  Index refused = 0;
  Index beyond_memory = 0;
  Words inferred;  // the paths of the stated layouts that were set aside
};

// One case, with its defaults, its sweep's values and the overrides filled in.
struct Entry {
  std::string name;
  std::string file;
  Json json;
  std::optional<Error> error;
  std::string sweep = {};  // the name of the sweep that it is of, or of the case that was searched
  std::optional<Ranking> ranking = {};

  // Where the files that it names are looked for.
  std::string folder() const;
};

// All cases of some documents, each with a name of its own. A sweep's cases are made on demand.
class Catalogue {
 public:
  // With `hard`, each case is followed by itself on each hard fill that it can take.
  Catalogue(const std::vector<Document>& documents, Overrides overrides, bool hard = false);

  Index size() const { return std::ssize(names_); }
  const std::string& name(Index index) const { return names_[index]; }
  // Each hard case right after the one that it was made from.
  std::vector<Index> in_order() const;
  Entry entry(Index index) const;
  // Whether the case stands for a file or a sweep that could not be read.
  bool is_unreadable(Index index) const { return base_of(index).error.has_value(); }
  // These two are those of its entry, which costs more to make.
  const std::string& sweep_name(Index index) const { return base_of(index).sweep; }
  const std::string& file(Index index) const { return base_of(index).file; }

  // Of sweeps as a whole.
  Words warnings() const;

  // Whether `skip_invalid` turns this refusal of the case into a skip.
  bool may_skip(Index index, const Error& refusal);

 private:
  struct Template {
    Entry base;  // its JSON is the case's own, which is merged with the defaults on demand
    std::shared_ptr<const Json> defaults;
    Index first = 0;
    Sweep sweep = {};
    bool skip_invalid = false;
    std::optional<bool> has_valid_case = {};
  };
  struct Hard {
    Index plain;
    FillKind fill;
  };

  Index plain_cases() const { return size() - std::ssize(hard_); }
  Index plain_of(Index index) const {
    return index < plain_cases() ? index : hard_[index - plain_cases()].plain;
  }
  const Entry& base_of(Index index) const { return templates_[template_of(plain_of(index))].base; }
  Entry plain_entry(Index index) const;
  void add_hard_cases(Index plain);
  void add_document(const Document& document);
  void add_case(Entry entry, std::shared_ptr<const Json> defaults);
  void apply_overrides(Json& json, bool of_sweep) const;
  std::size_t template_of(Index index) const;

  Overrides overrides_;
  std::deque<Template> templates_;
  std::vector<Hard> hard_;  // their indices follow those of all plain cases
  Words names_;
};

}  // namespace distop

#include "scenario/catalogue.hpp"

#include <filesystem>
#include <map>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "core/files.hpp"
#include "plan/plan.hpp"
#include "scenario/hard.hpp"
#include "scenario/marks.hpp"
#include "scenario/read.hpp"

namespace distop {
namespace {

namespace fs = std::filesystem;

Words files_under(const std::string& path) {
  std::error_code failed;
  if (!fs::is_directory(path, failed)) return {path};
  Words files;
  for (fs::recursive_directory_iterator at(path, failed), end; !failed && at != end;
       at.increment(failed)) {
    std::error_code ignored;
    const bool hidden = at->path().filename().string().starts_with('.');
    if (hidden) at.disable_recursion_pending();
    if (!hidden && lower_case(at->path().extension().string()) == ".json" &&
        !at->is_directory(ignored)) {
      files.push_back(at->path());
    }
  }
  if (failed) fail(Code::io, "", "cannot read the folder {}: {}.", path, failed.message());
  std::ranges::sort(files);
  return files;
}

// In a mesh the order of the keys is the layout, so a case that names all of its axes keeps its
// own.
void keep_order_of_axes(Json& mesh, const Json& own) {
  Json in_order = Json::object();
  for (const auto& axis : own.items()) {
    if (mesh.contains(axis.key())) in_order[axis.key()] = mesh[axis.key()];
  }
  if (in_order.size() == mesh.size()) mesh = std::move(in_order);
}

// A JSON merge patch, with the keys in the order of the defaults. Json::merge_patch() would search
// an object once for each of its keys.
Json patched(const Json& defaults, const Json& own, std::string_view key = "") {
  if (!own.is_object()) return own;
  std::map<std::string_view, const Json*> unmerged;
  for (const auto& [name, value] : own.get_ref<const Json::object_t&>()) unmerged[name] = &value;
  Json result = object_with_room(defaults.size() + own.size());
  if (defaults.is_object()) {
    for (const auto& [name, value] : defaults.get_ref<const Json::object_t&>()) {
      const auto stated = unmerged.extract(name);
      if (stated.empty()) {
        add_new_member(result, name, value);
      } else if (!stated.mapped()->is_null()) {
        add_new_member(result, name, patched(value, *stated.mapped(), name));
      }
    }
  }
  for (const auto& [name, value] : own.get_ref<const Json::object_t&>()) {
    if (unmerged.contains(name) && !value.is_null())
      add_new_member(result, name, patched(Json(), value));
  }
  if (key == "mesh") keep_order_of_axes(result, own);
  return result;
}

Json merged(const Json& defaults, const Json& own) {
  return own.is_object() ? patched(defaults, own) : defaults;
}

// What decides how many cases there are, and their names.
Json heading_of(const Json& json) {
  Json heading = Json::object();
  for (const char* key : {"name", "sweep", "exclude", "skip_invalid"}) {
    if (json.contains(key)) heading[key] = json[key];
  }
  return heading;
}

void make_unique(Words& names) {
  std::unordered_set<std::string_view> taken;
  std::unordered_map<std::string, Index> repeats;
  for (std::string& name : names) {
    const std::string stated = taken.contains(name) ? name : "";
    while (!taken.insert(name).second) name = fmt::format("{} ({})", stated, 1 + ++repeats[stated]);
  }
}

}  // namespace

std::vector<Document> read_documents(const Words& paths) {
  std::vector<Document> documents;
  const auto attempt = [&](const std::string& file, auto action) {
    try {
      action();
    } catch (const Error& error) {
      documents.push_back({file, error.what(), error.code()});
    }
  };
  for (const std::string& path : paths) {
    attempt(path, [&] {
      for (const std::string& file : files_under(path)) {
        attempt(file, [&] { documents.push_back({file, read_file(file, largest_file), {}}); });
      }
    });
  }
  return documents;
}

std::string Entry::folder() const {
  return is_descriptor(file) ? "" : fs::path(file).parent_path();
}

Catalogue::Catalogue(const std::vector<Document>& documents, Overrides overrides, bool hard)
    : overrides_(std::move(overrides)) {
  for (const Document& document : documents) {
    try {
      add_document(document);
    } catch (const Error& error) {
      add_case({fs::path(document.file).filename(), document.file, Json::object(), error},
               std::make_shared<const Json>(Json::object()));
    }
  }
  make_unique(names_);
  if (!hard) return;
  for (Index plain = 0; plain < plain_cases(); ++plain) add_hard_cases(plain);
  make_unique(names_);
}

void Catalogue::add_hard_cases(Index plain) {
  const Entry base = plain_entry(plain);
  // What a case expects of its checks holds for its own data alone.
  for (const char* key :
       {"/expect/failed", "/expect/checks", "/expect/inconclusive", "/expect/diagnosis"}) {
    if (base.json.contains(Json::json_pointer(key)) && !base.json[Json::json_pointer(key)].empty())
      return;
  }
  try {
    const Case source = read_case(base.json, base.folder(), 0);
    for (const FillKind fill : hard_fills_for(make_plan(source))) {
      hard_.push_back({plain, fill});
      names_.push_back(hard_name(base.name, fill));
    }
  } catch (...) {  // NOLINT(bugprone-empty-catch)
    // The case meets this same error when it is run.
  }
}

std::vector<Index> Catalogue::in_order() const {
  std::vector<Index> indices(size());
  std::iota(indices.begin(), indices.end(), 0);
  if (!hard_.empty())
    std::ranges::stable_sort(indices, {}, [&](Index index) { return plain_of(index); });
  return indices;
}

void Catalogue::add_document(const Document& document) {
  if (document.failure) throw Error(*document.failure, "", document.bytes);
  const Json json = parse_json(document.bytes);
  const Node root(json, "");
  const auto defaults = std::make_shared<Json>(Json::object());
  const bool has_cases = json.is_object() && (json.contains("cases") || json.contains("defaults"));
  if (has_cases) {
    root.allow_keys({"cases", "defaults", "description", "version", "$schema"});
    require_known_version(root);
    if (const auto stated = root.find("defaults")) {
      stated->members();
      *defaults = stated->json();
    }
  } else if (!json.is_object() && !json.is_array()) {
    root.refuse(R"(a case, a list of cases, or an object with "cases")");
  }
  const std::string stem = document.file == "-" ? "stdin" : fs::path(document.file).stem().string();
  const std::vector<Node> cases = has_cases ? root.at("cases").elements() : root.one_or_many();
  for (std::size_t i = 0; i < cases.size(); ++i) {
    Entry entry{fmt::format("{} #{}", stem, i + 1), document.file, cases[i].json(), {}};
    try {
      cases[i].members();
    } catch (const Error& error) {
      entry.error = error;
    }
    add_case(std::move(entry), defaults);
  }
}

void Catalogue::apply_overrides(Json& json, bool of_sweep) const {
  for (const auto& [path, value] : overrides_) {
    if (of_sweep || (path != "sweep" && !path.starts_with("sweep."))) set_path(json, path, value);
  }
}

void Catalogue::add_case(Entry entry, std::shared_ptr<const Json> defaults) {
  Template& own = templates_.emplace_back(
      Template{.base = std::move(entry), .defaults = std::move(defaults), .first = size()});
  // An override may fail on any part of the case.
  Json json = overrides_.empty() ? merged(heading_of(*own.defaults), heading_of(own.base.json))
                                 : merged(*own.defaults, own.base.json);
  try {
    if (!own.base.error) {
      apply_overrides(json, /*of_sweep=*/true);
      const Node heading(json, "");
      if (const auto skip = heading.find("skip_invalid")) own.skip_invalid = skip->flag();
      own.sweep = Sweep(heading, most_cases - size());
      own.base.json["sweep"] = nullptr;  // or each of its cases would copy all its values
    }
  } catch (const Error& error) {
    own.base.error = error;
  }
  if (const auto name = json.find("name");
      name != json.end() && name->is_string() && !name->get_ref<const std::string&>().empty()) {
    own.base.name = name->get<std::string>();
  }
  if (own.sweep.has_axes()) own.base.sweep = own.base.name;
  for (Index index = 0; index < own.sweep.size(); ++index)
    names_.push_back(own.base.name + own.sweep.suffix(index));
}

Words Catalogue::warnings() const {
  Words all;
  for (const Template& each : templates_) {
    for (const std::string& warning : each.sweep.warnings())
      all.push_back(fmt::format("case \"{}\": {}", each.base.name, warning));
  }
  return all;
}

std::size_t Catalogue::template_of(Index index) const {
  return std::ranges::upper_bound(templates_, index, {}, &Template::first) - templates_.begin() - 1;
}

Entry Catalogue::entry(Index index) const {
  Entry entry = plain_entry(plain_of(index));
  if (index < plain_cases()) return entry;
  const Case source = read_case(entry.json, entry.folder(), 0);
  entry.json = with_hard_fill(entry.json, make_plan(source), hard_[index - plain_cases()].fill);
  entry.name = names_[index];
  return entry;
}

Entry Catalogue::plain_entry(Index index) const {
  const Template& own = templates_[template_of(index)];
  const Index within = index - own.first;
  Entry entry{.name = names_[index],
              .file = own.base.file,
              .json = merged(*own.defaults, own.base.json),
              .error = own.base.error,
              .sweep = own.base.sweep};
  // A case that cannot be made keeps what is wrong with it, so that it can be rerun.
  if (entry.error) return entry;
  try {
    apply_overrides(entry.json, /*of_sweep=*/false);
    own.sweep.for_each_value(within, [&](const std::string& path, const Json& value) {
      set_path(entry.json, path, value);
    });
    if (own.sweep.has_axes()) apply_overrides(entry.json, /*of_sweep=*/false);
    entry.json.erase("sweep");
  } catch (const Error& error) {
    entry.error = error;
    own.sweep.for_each_value(within, [&](const std::string& path, const Json& value) {
      entry.json["sweep"][path] = Json::array({value});
    });
  }
  entry.json.erase("skip_invalid");
  entry.json.erase("exclude");
  return entry;
}

bool Catalogue::may_skip(Index index, const Error& refusal) {
  Template& own = templates_[template_of(plain_of(index))];
  if (!own.skip_invalid || !is_invalid_combination(refusal.code())) return false;
  // The whole sweep is looked at, so that a filter or a shard does not change the answer.
  const Index end = own.first + own.sweep.size();
  for (Index other = own.first; !own.has_valid_case && other < end; ++other) {
    try {
      const Entry candidate = entry(other);
      make_plan(read_case(candidate.json, candidate.folder(), 0));
      own.has_valid_case = true;
    } catch (const Error&) {
      continue;
    }
  }
  own.has_valid_case = own.has_valid_case.value_or(false);
  return *own.has_valid_case;
}

}  // namespace distop

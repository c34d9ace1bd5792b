#include "scenario/catalogue.hpp"

#include <filesystem>
#include <map>
#include <numeric>
#include <unordered_map>
#include <unordered_set>

#include "core/files.hpp"
#include "plan/plan.hpp"
#include "scenario/hard.hpp"
#include "scenario/read.hpp"

namespace distop {
namespace {

namespace fs = std::filesystem;

constexpr Index most_cases = 1000000;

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

// The end of a path, with as much before it as tells it from the sweep's other paths.
std::string short_label(const std::string& path, const Words& all) {
  const std::string last = path.substr(path.rfind('.') + 1);
  const auto same_end = [&](const std::string& other) {
    return other == last || other.ends_with("." + last);
  };
  return std::ranges::count_if(all, same_end) == 1 &&
                 last.find_first_not_of("0123456789") != std::string::npos
             ? last
             : path;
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
  for (const char* key : {"name", "sweep", "skip_invalid"}) {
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

void Catalogue::read_sweep(const Json& json, Template& sweep) const {
  const Node node(json, "");
  if (const auto skip = node.find("skip_invalid")) sweep.skip_invalid = skip->flag();
  const auto stated = node.find("sweep");
  if (!stated) return;
  for (const auto& [key, values] : stated->members()) {
    Axis axis{split(key, ','), values.json()};
    for (std::string& path : axis.paths) std::erase(path, ' ');
    if (values.elements().empty()) values.refuse("a list of at least one value");
    for (const Node& value : values.elements()) {
      const bool is_tuple = value.json().is_array() && value.json().size() == axis.paths.size();
      if (axis.paths.size() > 1 && !is_tuple) {
        value.refuse(fmt::format("a list of {} values, one for each path", axis.paths.size()));
      }
    }
    sweep.count *= std::ssize(axis.values);
    if (sweep.count > most_cases - size()) {
      fail(Code::too_large, "sweep", "the sweeps make more than the limit of {} cases.",
           most_cases);
    }
    sweep.axes.push_back(std::move(axis));
  }
}

// The last axis varies fastest.
template <typename Visit>
void Catalogue::for_each_value(const Template& sweep, Index index, Visit visit) {
  Index period = sweep.count;
  for (const Axis& axis : sweep.axes) {
    period /= std::ssize(axis.values);
    const Json& value = axis.values[index / period % std::ssize(axis.values)];
    for (std::size_t i = 0; i < axis.paths.size(); ++i)
      visit(axis.paths[i], axis.paths.size() > 1 ? value[i] : value);
  }
}

void Catalogue::add_case(Entry entry, std::shared_ptr<const Json> defaults) {
  Template& sweep = templates_.emplace_back(
      Template{std::move(entry), std::move(defaults), size(), 1, {}, false, {}});
  // An override may fail on any part of the case.
  Json json = overrides_.empty() ? merged(heading_of(*sweep.defaults), heading_of(sweep.base.json))
                                 : merged(*sweep.defaults, sweep.base.json);
  try {
    if (!sweep.base.error) {
      apply_overrides(json, /*of_sweep=*/true);
      read_sweep(json, sweep);
      sweep.base.json["sweep"] = nullptr;  // or each of its cases would copy all its values
    }
  } catch (const Error& error) {
    sweep.base.error = error;
    sweep.count = 1;
    sweep.axes.clear();
  }
  if (const auto name = json.find("name");
      name != json.end() && name->is_string() && !name->get_ref<const std::string&>().empty()) {
    sweep.base.name = name->get<std::string>();
  }
  Words paths;
  for (const Axis& axis : sweep.axes)
    paths.insert(paths.end(), axis.paths.begin(), axis.paths.end());
  Words labels;
  for (const std::string& path : paths) labels.push_back(short_label(path, paths));
  for (Index index = 0; index < sweep.count; ++index) {
    Words values;
    for_each_value(sweep, index, [&](const std::string&, const Json& value) {
      std::string text = to_text(value).substr(0, 200);
      std::erase(text, '"');
      values.push_back(labels[values.size()] + "=" + text);
    });
    names_.push_back(values.empty() ? sweep.base.name
                                    : fmt::format("{} [{}]", sweep.base.name, join(values)));
  }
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
  const Template& sweep = templates_[template_of(index)];
  const Index within = index - sweep.first;
  Entry entry{names_[index], sweep.base.file, merged(*sweep.defaults, sweep.base.json),
              sweep.base.error};
  // A case that cannot be made keeps what is wrong with it, so that it can be rerun.
  if (entry.error) return entry;
  try {
    apply_overrides(entry.json, /*of_sweep=*/false);
    entry.json.erase("skip_invalid");
    for_each_value(sweep, within, [&](const std::string& path, const Json& value) {
      set_path(entry.json, path, value);
    });
    if (!sweep.axes.empty()) apply_overrides(entry.json, /*of_sweep=*/false);
    entry.json.erase("sweep");
  } catch (const Error& error) {
    entry.error = error;
    for_each_value(sweep, within, [&](const std::string& path, const Json& value) {
      entry.json["sweep"][path] = Json::array({value});
    });
  }
  return entry;
}

bool Catalogue::may_skip(Index index, const Error& refusal) {
  Template& sweep = templates_[template_of(plain_of(index))];
  const auto is_skippable = [](Code code) {
    return code == Code::shape_mismatch || code == Code::empty_block || code == Code::bad_layout ||
           code == Code::unsupported;
  };
  if (!sweep.skip_invalid || !is_skippable(refusal.code())) return false;
  // The whole sweep is looked at, so that a filter or a shard does not change the answer.
  for (Index other = sweep.first; !sweep.has_valid_case && other < sweep.first + sweep.count;
       ++other) {
    try {
      const Entry candidate = entry(other);
      make_plan(read_case(candidate.json, candidate.folder(), 0));
      sweep.has_valid_case = true;
    } catch (const Error&) {
      continue;
    }
  }
  sweep.has_valid_case = sweep.has_valid_case.value_or(false);
  return *sweep.has_valid_case;
}

}  // namespace distop

#include "report/dump.hpp"

#include <filesystem>
#include <set>

#include "check/subject/folder.hpp"
#include "core/files.hpp"
#include "core/npy.hpp"
#include "report/case_json.hpp"
#include "scenario/chain.hpp"
#include "scenario/read.hpp"

namespace distop {

namespace fs = std::filesystem;

namespace {

// read_documents() has reported a folder that cannot be read.
std::set<fs::path> folders_without_case(const std::string& dumps) {
  std::set<fs::path> folders;
  if (fs::exists(dumps + "/case.json")) return folders;
  std::error_code failed;
  for (fs::recursive_directory_iterator at(dumps, failed), end; !failed && at != end;
       at.increment(failed)) {
    const std::string name = at->path().filename();
    // What lies within a case's folder is that case's.
    if (name.starts_with('.') || fs::exists(at->path() / "case.json"))
      at.disable_recursion_pending();
    if (!glob_matches("*.rank*.npy", name)) continue;
    const fs::path folder = at->path().parent_path();
    folders.insert(folder.filename() == "results" ? folder.parent_path() : folder);
  }
  return folders;
}

// A dump's has the key "scenario", which no scenario has. Null if there is none that can be read.
Json case_file_in(const fs::path& folder) {
  try {
    return parse_json(read_file(folder / "case.json", std::numeric_limits<Index>::max()));
  } catch (const Error&) {
    return nullptr;
  }
}

// A dump that was cut short has no case.json yet. But it wrote a tensor's blocks before the whole.
void require_no_foreign_array(const std::string& folder, const Plan& plan) {
  for (const NamedValue& named : named_values(plan)) {
    const Index rank = plan.values[named.value].layout->mesh.rank_at(0);
    if (fs::exists(folder + "/" + named.name + ".npy") &&
        !fs::exists(folder + "/" + block_file(named.name, rank))) {
      fail(Code::runtime, "",
           "cannot dump into {}: its {}.npy is not from a dump, and would be replaced.", folder,
           named.name);
    }
  }
}

}  // namespace

void begin_dump(const std::string& folder, const Plan& plan) {
  if (fs::is_symlink(folder))
    fail(Code::runtime, "", "cannot dump into {}: it is a link, and may lead outside.", folder);
  const bool is_dump = fs::exists(folder + "/case.json");
  if (is_dump && !case_file_in(folder).contains("scenario")) {
    fail(Code::runtime, "",
         "cannot dump into {}: its case.json is not from a dump, or is damaged. Move it away.",
         folder);
  }
  if (!is_dump) require_no_foreign_array(folder, plan);
  make_folder(folder + "/results");
  if (!is_dump) return;
  for (const fs::path& file : std::vector<fs::path>(fs::directory_iterator(folder), {})) {
    const std::string name = file.filename();
    if (!glob_matches("*.rank*.npy", name)) continue;
    fs::remove(file);
    fs::remove(fs::path(folder) / (name.substr(0, name.find('.')) + ".npy"));
  }
}

void dump_tensor(const std::string& folder, const Snapshot& snapshot) {
  const Mesh& mesh = snapshot.layout->mesh;
  for (Index position = 0; position < mesh.size(); ++position) {
    write_npy(folder + "/" + block_file(snapshot.name, mesh.rank_at(position)),
              (*snapshot.blocks)[position], snapshot.dtype);
  }
  if (snapshot.whole != nullptr)
    write_npy(folder + "/" + snapshot.name + ".npy", *snapshot.whole, snapshot.dtype);
}

void dump_report(const Outcome& outcome) {
  Detail detail;
  detail.most_ranks = max_ranks;
  Json report = case_json(outcome, detail);
  Json scenario = outcome.entry.json;
  scenario["name"] = outcome.entry.name;
  scenario["seed"] = outcome.source->seed;
  if (outcome.source->chain) spell_out_steps(scenario, *outcome.source);
  // It must run from any folder.
  for (const auto* tensors : {&outcome.source->inputs, &outcome.source->outputs}) {
    for (const TensorRequest& tensor : *tensors) {
      if (tensor.fill && tensor.fill->kind == FillKind::file)
        set_path(scenario, tensor.path + ".file", fs::absolute(tensor.fill->file).string());
    }
  }
  state_shapes_of_files(scenario, *outcome.source);  // and be checked where those files are not
  report["scenario"] = std::move(scenario);
  report["version"] = 1;
  write_file(outcome.dump + "/case.json", to_text(report, 1) + "\n");
}

bool belongs_to_dump(const std::string& file) {
  const fs::path path(file);
  if (path.parent_path().filename() == "results")
    return case_file_in(path.parent_path().parent_path()).contains("scenario");
  return path.filename() == "case.json" && case_file_in(path.parent_path()).contains("scenario");
}

std::vector<Document> dumped_cases(const std::string& dumps) {
  std::vector<Document> documents;
  for (Document& document : read_documents({dumps})) {
    if (!document.failure && fs::path(document.file).filename() != "case.json") continue;
    try {
      if (!document.failure)
        document.bytes = to_text(Node(parse_json(document.bytes), "").at("scenario").json());
    } catch (const Error& error) {
      document = {document.file, error.what(), error.code()};
    }
    documents.push_back(std::move(document));
  }
  for (const fs::path& folder : folders_without_case(dumps)) {
    documents.push_back({folder,
                         "this folder holds a case's tensors but no case.json, so it cannot be "
                         "checked. Dump it again, or give its case with --scenario.",
                         Code::io});
  }
  return documents;
}

}  // namespace distop

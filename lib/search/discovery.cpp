#include "search/discovery.hpp"

#include <filesystem>

namespace distop {
namespace {

namespace fs = std::filesystem;

bool holds_packages(const fs::path& folder) {
  std::error_code ignored;
  return fs::exists(folder / "pyvenv.cfg", ignored) || fs::exists(folder / "conda-meta", ignored);
}

Words test_files_under(const std::string& folder) {
  Words files;
  std::error_code failed;
  for (fs::recursive_directory_iterator at(folder, failed), end; !failed && at != end;
       at.increment(failed)) {
    const std::string name = at->path().filename();
    if (name.starts_with('.') || holds_packages(at->path())) at.disable_recursion_pending();
    if (glob_matches("test_*.py", name)) files.push_back(at->path().lexically_normal());
  }
  if (failed) fail(Code::io, "", "cannot read the folder {}: {}.", folder, failed.message());
  std::ranges::sort(files);
  return files;
}

std::vector<FoundSubject> subjects_in(const std::string& file, Workers& workers) {
  const std::string absolute = fs::absolute(file).lexically_normal();
  workers.turn_to(absolute);
  workers.start();
  Json reply;
  try {
    const Packet request{{{"do", "declare"}, {"file", absolute}}};
    reply = workers.call_reference(request, workers.seconds_to_load(), "the import").head;
  } catch (const Error& error) {
    return {{.name = file, .place = file, .declaration = {}, .error = error, .is_file = true}};
  }
  std::vector<FoundSubject> all;
  for (const Json& subject : reply["subjects"]) {
    const std::string name = subject["name"];
    FoundSubject& found = all.emplace_back();
    found.name = fmt::format("{}::{}", file, name);
    found.place = subject["place"];
    try {
      if (subject.contains("error")) throw Error(Code::bad_value, "", subject["error"]);
      found.declaration = read_declaration(subject["arguments"], absolute, name);
    } catch (const Error& error) {
      found.error = error;
    }
  }
  return all;
}

std::vector<FoundSubject> subjects_named(const std::string& argument, Workers& workers) {
  const std::size_t colons = argument.rfind("::");
  const std::string path = argument.substr(0, colons);
  std::error_code failed;
  const fs::file_status status = fs::status(path, failed);
  if (failed) fail(Code::io, "", "cannot read {}: {}.", path, failed.message());
  if (!fs::is_directory(status) && !path.ends_with(".py")) {
    fail(Code::bad_value, "",
         "{} is no Python file. distop test takes those, and a scenario goes after --scenario.",
         path);
  }
  std::vector<FoundSubject> all;
  for (const std::string& file : fs::is_directory(status) ? test_files_under(path) : Words{path})
    std::ranges::move(subjects_in(file, workers), std::back_inserter(all));
  if (all.empty()) {
    fail(Code::bad_value, "",
         "{} has no subject: no name at the top level of {} is made by distop.sharded.", path,
         fs::is_directory(status) ? "a test_*.py in it" : "the file");
  }
  if (colons == std::string::npos) return all;
  const std::string wanted = argument.substr(colons + 2);
  Words names;
  std::erase_if(all, [&](const FoundSubject& found) {
    return !found.is_file &&
           names.emplace_back(found.name.substr(found.name.rfind("::") + 2)) != wanted;
  });
  if (all.empty())
    fail(Code::unknown_key, "", "{} has no subject \"{}\". {}", path, wanted,
         suggestion(wanted, names));
  return all;
}

}  // namespace

std::vector<FoundSubject> find_subjects(const Words& arguments, Workers& workers) {
  std::vector<FoundSubject> all;
  for (const std::string& argument : arguments) {
    for (FoundSubject& found : subjects_named(argument, workers)) {
      if (std::ranges::count(all, found.name, &FoundSubject::name) == 0)
        all.push_back(std::move(found));
    }
  }
  return all;
}

}  // namespace distop

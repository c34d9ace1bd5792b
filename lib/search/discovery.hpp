#pragma once

#include "search/declaration.hpp"
#include "workers/workers.hpp"

namespace distop {

// A subject, or a file that could not be imported.
struct FoundSubject {
  std::string name;   // as file::name, or only the file
  std::string place;  // its file and line
  std::optional<Declaration> declaration;
  std::optional<Error> error;  // if there is none
  bool is_file = false;
};

// Imports the files that PATH[::NAME] arguments name. It fails for one that names nothing.
std::vector<FoundSubject> find_subjects(const Words& arguments, Workers& workers);

}  // namespace distop

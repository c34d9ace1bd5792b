#include "report/table.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace distop {

std::string table_text(const std::vector<Words>& rows, std::string_view alignment) {
  std::vector<std::size_t> widths(alignment.size());
  for (std::size_t r = 1; r < rows.size(); ++r) {
    for (std::size_t c = 0; c < rows[r].size(); ++c) {
      if (!rows[r][c].empty())
        widths[c] = std::max({widths[c], rows[0][c].size(), rows[r][c].size()});
    }
  }
  std::string text;
  for (const Words& row : rows) {
    std::string line;
    for (std::size_t c = 0; c < row.size(); ++c) {
      if (widths[c] == 0) continue;
      line += alignment[c] == '<' ? fmt::format("  {:<{}}", row[c], widths[c])
                                  : fmt::format("  {:>{}}", row[c], widths[c]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return text;
}

std::string ms_text(double seconds) {
  const double ms = 1e3 * seconds;
  if (ms < 0.1) return fmt::format("{:.1f} us", 1e3 * ms);
  if (ms < 1) return fmt::format("{:.3f} ms", ms);
  if (ms < 10) return fmt::format("{:.2f} ms", ms);
  return fmt::format("{:.{}f} ms", ms, ms < 100 ? 1 : 0);
}

}  // namespace distop

#include "core/npy.hpp"

#include <unistd.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>

#include "core/error.hpp"
#include "core/files.hpp"
#include "core/text.hpp"

namespace distop {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

struct Header {
  char kind = 'f';
  Index item_size = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Dims shape;
};

// What follows `'key':` in the header's Python dictionary.
std::string_view entry(std::string_view header, std::string_view key, const std::string& name) {
  std::size_t at = header.find(key);
  if (at != std::string_view::npos) at = header.find_first_not_of("'\": ", at + key.size());
  if (at == std::string_view::npos) fail(Code::io, "", "{}: its header has no {}.", name, key);
  return header.substr(at);
}

Dims parse_shape(std::string_view text, const std::string& name) {
  const std::size_t close = text.find(')');
  if (text[0] != '(' || close == std::string_view::npos) {
    fail(Code::io, "", "{}: the shape in its header is damaged.", name);
  }
  Dims shape;
  for (const std::string& word : split(text.substr(1, close - 1), ',')) {
    const std::size_t first = word.find_first_not_of(' ');
    if (first == std::string::npos) continue;
    Index extent = -1;
    std::from_chars(word.data() + first, word.data() + word.size(), extent);
    if (extent < 0) fail(Code::io, "", "{}: the shape in its header is damaged.", name);
    if (shape.size() == Dims::capacity) fail(Code::too_large, "", "{}: too many dimensions.", name);
    shape.push_back(extent);
  }
  return shape;
}

Header parse_header(std::string_view text, const std::string& name) {
  std::string_view type = entry(text, "descr", name);
  type = type.substr(0, type.find_first_of("'\""));
  const Words readable = {"f2", "f4", "f8", "i1", "i2", "i4", "i8",
                          "u1", "u2", "u4", "u8", "b1", "V2"};
  if (type.empty() || std::ranges::find(readable, type.substr(1)) == readable.end()) {
    fail(Code::io, "", "{}: its dtype \"{}\" is not a plain float or integer type.", name,
         type.substr(0, 20));
  }
  return {type[1], type[2] - '0', type[0] == '>',
          entry(text, "fortran_order", name).starts_with("True"),
          parse_shape(entry(text, "shape", name), name)};
}

double decode(const char* item, const Header& header, const std::string& name) {
  std::array<char, 8> bytes{};
  std::copy_n(item, header.item_size, bytes.begin());
  if (header.big_endian) std::reverse(bytes.begin(), bytes.begin() + header.item_size);
  const auto bits = std::bit_cast<std::uint64_t>(bytes);
  // NumPy has no name for the bfloat16 of JAX and ml_dtypes, and saves it as two bytes of no type.
  if (header.kind == 'V') return std::bit_cast<float>(static_cast<std::uint32_t>(bits << 16));
  if (header.kind == 'f') {
    if (header.item_size == 2) return Float16{static_cast<std::uint16_t>(bits)}.widened();
    if (header.item_size == 4) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    return std::bit_cast<double>(bits);
  }
  const auto unused = 64 - 8 * header.item_size;
  const Index value =
      header.kind == 'i' ? static_cast<Index>(bits << unused) >> unused : static_cast<Index>(bits);
  constexpr auto limit = static_cast<Index>(largest_exact_integer);
  if (value > limit || value < (header.kind == 'i' ? -limit : 0)) {
    fail(Code::unsupported, "", "{} holds an integer beyond 2^53, which cannot be checked exactly.",
         name);
  }
  return static_cast<double>(value);
}

void refuse_other_formats(std::string_view bytes, const std::string& name) {
  const bool is_zip = bytes.starts_with("PK\3\4");
  // An archive names its first member at once. Older PyTorch wrote a plain pickle.
  const bool is_pickle = is_zip ? bytes.substr(0, 512).find(".pkl") != std::string_view::npos
                                : bytes.starts_with('\x80');
  if (is_pickle) {
    fail(Code::io, "",
         "{} is a PyTorch .pt file or a pickle, not a .npy file. Save the tensor with "
         "numpy.save(path, tensor.detach().cpu().numpy()), after .float() if it is a bfloat16.",
         name);
  }
  if (is_zip) {
    fail(Code::io, "",
         "{} is an .npz archive, not a .npy file. Save each array by itself with numpy.save.",
         name);
  }
}

// Leaves the data in `bytes`.
Header take_header(std::string_view& bytes, const std::string& name) {
  refuse_other_formats(bytes, name);
  if (bytes.size() < 12 || !bytes.starts_with(magic)) {
    fail(Code::io, "", "{} is not a .npy file, or is truncated. Write it with numpy.save.", name);
  }
  if (bytes[6] < 1 || bytes[6] > 3) fail(Code::io, "", "{}: unknown .npy version.", name);
  const std::size_t length_size = bytes[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, &bytes[8], length_size);
  bytes.remove_prefix(8 + length_size);
  if (length > bytes.size()) fail(Code::io, "", "{} is truncated within its header.", name);
  Header header = parse_header(bytes.substr(0, length), name);
  bytes.remove_prefix(length);
  return header;
}

}  // namespace

Array parse_npy(std::string_view bytes, const std::string& name) {
  const Header header = take_header(bytes, name);
  auto needed = static_cast<double>(header.item_size);
  for (const Index extent : header.shape) needed *= static_cast<double>(std::max<Index>(extent, 1));
  if (needed > 0x1p62) fail(Code::too_large, "", "{}: its shape is too large.", name);
  if (volume(header.shape) * header.item_size > std::ssize(bytes)) {
    fail(Code::io, "", "{} is truncated: shape {} needs {} bytes, and {} are there.", name,
         to_text(header.shape), needed, bytes.size());
  }

  Dims strides = row_major_strides(header.shape);
  if (header.fortran_order) {
    Index stride = 1;
    for (int d = 0; d < strides.size(); ++d) {
      strides[d] = stride;
      stride *= header.shape[d];
    }
  }
  Array array{header.shape, {}};
  array.values.reserve(volume(header.shape));
  for_each_index(header.shape, [&](const Dims& index) {
    array.values.push_back(decode(&bytes[dot(index, strides) * header.item_size], header, name));
  });
  return array;
}

Array read_npy(const std::string& path) {
  return parse_npy(read_file(path, std::numeric_limits<Index>::max()), path);
}

Dims shape_of_npy(const std::string& path) {
  constexpr Index longest_header = 1 << 17;
  const std::string start = read_start(path, longest_header);
  std::string_view bytes = start;
  return take_header(bytes, path).shape;
}

bool is_npy_file(const std::string& path) {
  return is_replaceable(path) && access(path.c_str(), R_OK) == 0 &&
         read_start(path, std::ssize(magic)) == magic;
}

void write_npy(const std::string& path, const Array& array, DType dtype) {
  std::string shape;
  for (const Index extent : array.shape) shape += fmt::format("{}, ", extent);
  const DType stored = dtype == DType::bfloat16 ? DType::float32 : dtype;
  const char* number = is_integer(stored) ? "<i" : "<f";
  std::string header =
      fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                  stored == DType::boolean ? "|b" : number, size_of(stored), shape);
  header.append(63 - (10 + header.size()) % 64, ' ').append("\n");  // data is 64-byte aligned

  OutputFile file(path);
  file.write(std::string(magic) + '\1' + '\0' + static_cast<char>(header.size() % 256) +
             static_cast<char>(header.size() / 256) + header);
  with_type(stored, [&]<typename T>(T) {
    std::vector<T> items(array.values.size());
    std::ranges::transform(array.values, items.begin(),
                           [&](double value) { return convert<T>(rounded_to(dtype, value)); });
    file.write({reinterpret_cast<const char*>(items.data()), items.size() * sizeof(T)});
  });
  file.commit();
}

}  // namespace distop

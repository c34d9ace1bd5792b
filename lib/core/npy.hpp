#pragma once

#include <string>
#include <string_view>

#include "core/array.hpp"
#include "core/dtype.hpp"

namespace distop {

// Reads floats, JAX's bfloat16, integers and booleans in any order, byte order and format version.
// `name` is for messages.
Array parse_npy(std::string_view bytes, const std::string& name);
Array read_npy(const std::string& path);
// From its header alone.
Dims shape_of_npy(const std::string& path);
bool is_npy_file(const std::string& path);

// NumPy has no bfloat16, so that is written as float32.
void write_npy(const std::string& path, const Array& array, DType dtype);

}  // namespace distop

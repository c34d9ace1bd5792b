#pragma once

#include "core/array.hpp"
#include "plan/plan.hpp"

// Which data a tensor starts from.
namespace distop {

// The stated fill, or the one that suits the tensor's domain and dtype. It refuses one that does
// not. The tensor must have its layout.
Fill fill_of(const Tensor& tensor);

// Refuses data from `values` or a file that has the wrong shape, or an element that the tensor
// cannot have. `source` names it in messages.
void require_data_fits(const Tensor& tensor, const Array& data, const std::string& path,
                       const std::string& source);

}  // namespace distop

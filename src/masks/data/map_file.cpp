#include "masks/data/map_file.h"

#include "core/error.h"
#include "formats/arrays.h"
#include "formats/image/image.h"
#include "masks/data/pairs.h"

namespace lockstep::masks {

Tensor read_map_file(const File& file, bool legacy) {
  const Tensor values = is_npy(file) ? parse_npy(file.read()).numbers : decode_labels(file.read(), legacy);
  if (!values.defined() || values.dim() < 2 || values.dim() > 3) throw InputError("a map has one number per pixel");
  return (values.dim() == 2 ? values.unsqueeze(2) : values).to(at::kDouble);
}

LabelMap whole_numbers(const Tensor& given, const char* what, int64_t most) {
  const Tensor values = given.to(at::kDouble);
  if (!((values >= 0) & (values <= most) & (values == values.floor())).all().item<bool>()) {
    throw InputError("its {} must be whole numbers from 0 to {}, but run from {} to {}", what, most,
                     values.min().item<double>(), values.max().item<double>());
  }
  return LabelMap(values);
}

bool is_grey(const Tensor& values) { return (values.slice(2, 0, 3) == values.narrow(2, 0, 1)).all().item<bool>(); }

Tensor packed_colours(const Tensor& values) {
  return values.narrow(2, 0, 3).to(at::kDouble).matmul(at::tensor({65536.0, 256.0, 1.0}, at::kDouble));
}

}  // namespace lockstep::masks

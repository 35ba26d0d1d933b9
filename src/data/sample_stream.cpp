#include "data/sample_stream.h"

#include "core/random.h"

namespace lockstep {

Pick SampleStream::take(int64_t position, int64_t count) {
  Pick pick{{}, position};
  for (int64_t at = position; at < position + count; ++at) {
    if (const int64_t epoch = at / std::ssize(ids_); epoch != epoch_) {
      epoch_ = epoch;
      order_ = ids_;
      Random(seed_, Purpose::kOrder, {epoch}).shuffle(order_);
    }
    pick.ids.push_back(order_[at % std::ssize(ids_)]);
  }
  return pick;
}

}  // namespace lockstep

#include "data/images/image_set.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/cache.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/threads.h"
#include "formats/image/image.h"
#include "kernels/crop.h"

namespace lockstep {
namespace {

uint64_t hash_pixels(const Tensor& pixels) { return hash_bytes(bytes_of(pixels), pixels.size(1)); }

ImageFacts measure(const Tensor& pixels) {
  ImageFacts facts{
      .height = pixels.size(0), .width = pixels.size(1), .channels = pixels.size(2), .hash = hash_pixels(pixels)};
  const std::span values(pixels.const_data_ptr<uint8_t>(), pixels.numel());

  for (int64_t c = 0; c < facts.channels; ++c) {
    int64_t sum = 0;
    int64_t squares = 0;
    for (size_t i = c; i < values.size(); i += facts.channels) {
      sum += values[i];
      squares += int64_t{values[i]} * values[i];
    }

    // The later channels are filled too, so that a grey image's one channel stands for all three.
    std::fill(facts.sums.begin() + c, facts.sums.end(), sum);
    std::fill(facts.squares.begin() + c, facts.squares.end(), squares);
  }
  return facts;
}

/// The largest of 1, 2, 4 and 8 by which the source can shrink and still have a pixel for each pixel of the output.
int64_t shrink_for(const Crop& crop) {
  const auto room = static_cast<uint64_t>(std::min(crop.y.length / crop.y.resized, crop.x.length / crop.x.resized));
  return static_cast<int64_t>(std::bit_floor(std::clamp<uint64_t>(room, 1, 8)));
}

/// The same stretch of an image that is `shrink` times smaller, with both ends rounded to the nearest pixel.
CropAxis shrink_crop_axis(CropAxis axis, int64_t shrink) {
  const int64_t end = (axis.start + axis.length + shrink / 2) / shrink;
  axis.start = (axis.start + shrink / 2) / shrink;
  axis.length = end - axis.start;
  return axis;
}

}  // namespace

Tensor ImageSource::decode(const ImageReading& reading) const {
  return array.defined() ? array[row] : decode_image(file.read(), reading);
}

std::string ImageSet::try_to_measure(int64_t id, ImageFacts& facts) const try {
  const ImageSource& source = sources_[id];
  const std::string bytes = source.array.defined() ? "" : source.file.read();
  Depth depth = source.depth;
  facts = measure(source.array.defined() ? source.decode() : decode_image(bytes, reading_, &depth));
  facts.depth = depth;
  facts.file_hash = hash_bytes(bytes);
  return {};
} catch (const InputError& error) {
  return error.what();
}

void ImageSet::add(ImageSource source) {
  sources_.push_back(std::move(source));
  facts_.emplace_back();
}

void ImageSet::measure_with_cache(const SampleIds& files) {
  uint64_t key = 2 * reading_.white_level + (reading_.legacy ? 1 : 0);
  for (const int64_t id : files) key = hash_bytes(to_hex(sources_[id].file.stamp), key);

  std::vector<ImageFacts> found(files.size());
  const size_t size = std::span(found).size_bytes();
  const auto measure_all = [&](const fs::path& path) {
    // The other ranks are waiting for this, so their cores are free.
    parallel_each(std::ssize(files), usable_cores(), [&](int64_t i) { try_to_measure(files[i], found[i]); });
    write_file(path, {reinterpret_cast<const char*>(found.data()), size});
  };
  const std::string bytes = read_file(cached("images-3-" + to_hex(key), measure_all));

  bytes.copy(reinterpret_cast<char*>(found.data()), size);
  for (size_t i = 0; i < files.size(); ++i) facts_[files[i]] = found[i];
}

Inspection ImageSet::inspect(int64_t id) {
  ImageFacts& facts = facts_[id];
  std::string problem;
  if (facts.height == 0) problem = try_to_measure(id, facts);

  // The listing may come from the cache, and the file may have been repaired since. So it is looked up again.
  File& file = sources_[id].file;
  if (!problem.empty() && file.offset == 0 && file.holder.ends_with(file.name)) {
    file = File::on_disk(file.holder, file.name);
    problem = try_to_measure(id, facts);
  }
  return {.hash = facts.hash, .problem = std::move(problem), .identity = facts.hash};
}

std::vector<Inspection> ImageSet::survey(const SampleIds& ids, int64_t threads) {
  constexpr size_t kWorthCaching = 256;
  SampleIds files = ids;
  std::erase_if(files, [&](int64_t id) { return sources_[id].array.defined(); });
  if (files.size() >= kWorthCaching) measure_with_cache(files);

  std::vector<Inspection> inspections(ids.size());
  parallel_each(std::ssize(ids), threads, [&](int64_t i) { inspections[i] = inspect(ids[i]); });
  return inspections;
}

PixelStatistics ImageSet::statistics(const SampleIds& ids) const {
  PixelStatistics result;
  for (size_t c = 0; c < 3; ++c) {
    double pixels = 0, sum = 0, squares = 0;
    for (const int64_t id : ids) {
      pixels += static_cast<double>(facts_[id].height * facts_[id].width);
      sum += static_cast<double>(facts_[id].sums.at(c));
      squares += static_cast<double>(facts_[id].squares.at(c));
    }

    const double mean = sum / pixels;
    result.mean.push_back(mean);
    result.deviation.push_back(std::sqrt(std::max(0.0, squares / pixels - mean * mean)));
  }
  return result;
}

int64_t ImageSet::decoded_bytes(const SampleIds& ids) const {
  int64_t bytes = 0;
  for (const int64_t id : ids) bytes += facts_[id].height * facts_[id].width * facts_[id].channels;
  return bytes;
}

Tensor ImageSet::decode_for(int64_t id, Crop& crop, bool may_shrink) const {
  const ImageSource& source = sources_[id];
  if (source.array.defined()) return source.decode();

  return naming(source.file.name, [&] {
    const std::string bytes = source.file.read();
    if (hash_bytes(bytes) != facts_[id].file_hash) {
      throw InputError("it changed after lockstep had checked it; `touch` its folder, and start again");
    }

    const int64_t shrink = may_shrink ? shrink_for(crop) : 1;
    const CropAxis y = shrink_crop_axis(crop.y, shrink);
    const CropAxis x = shrink_crop_axis(crop.x, shrink);
    const auto part = decode_jpeg_part(bytes, {y.start, x.start, y.length, x.length}, shrink);
    if (!part) return decode_image(bytes, reading_);

    // The part starts at the crop's first row, but may start to the left of its first column.
    crop = {.offset = 0, .width = part->pixels.size(1), .channels = crop.channels, .y = y, .x = x};
    crop.y.start = 0;
    crop.x.start -= part->left;
    return part->pixels;
  });
}

void ImageSet::make_resident(const SampleIds& ids, at::Device device, int64_t threads) {
  offsets_.resize(sources_.size());
  int64_t size = 0;
  for (const int64_t id : ids) {
    offsets_[id] = size;
    size += decoded_bytes({id});
  }
  resident_ = at::empty(size, at::device(device).dtype(at::kByte));

  // A GPU may have more memory than its host, so the images are decoded and copied in chunks.
  constexpr int64_t kChunkBytes = 64 << 20;
  for (auto first = ids.begin(); first != ids.end();) {
    const int64_t start = offsets_[*first];
    const auto last = std::find_if(first, ids.end(), [&](int64_t id) { return offsets_[id] >= start + kChunkBytes; });
    const Tensor target = resident_.slice(0, start, last == ids.end() ? size : offsets_[*last]);
    const Tensor staged = device.is_cpu() ? target : at::empty(target.numel(), at::kByte);

    parallel_each(last - first, threads, [&](int64_t i) {
      const ImageFacts& image = facts_[first[i]];
      Crop whole{0, image.width, image.channels, {0, image.height}, {0, image.width}};
      const Tensor pixels = decode_for(first[i], whole, /*may_shrink=*/false);
      std::memcpy(staged.data_ptr<uint8_t>() + (offsets_[first[i]] - start), pixels.const_data_ptr(), pixels.nbytes());
    });

    target.copy_(staged);
    first = last;
  }

  sources_ = {};
}

Tensor ImageSet::load(const SampleIds& ids, std::vector<Crop> crops, Canvas canvas, bool may_shrink) const {
  if (resident_.defined()) {
    for (size_t i = 0; i < ids.size(); ++i) crops[i].offset = offsets_[ids[i]];
    return crop_table(crops);
  }

  Tensor batch = at::empty({std::ssize(ids), canvas.height, canvas.width, 3}, at::kByte);
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    const Tensor pixels = decode_for(ids[i], crops[i], may_shrink);
    crop_image(pixels.const_data_ptr<uint8_t>(), crops[i], canvas, batch[i].data_ptr<uint8_t>());
  }
  return batch;
}

Tensor ImageSet::gather(const Tensor& loaded, Canvas canvas, const Normaliser* normalise) const {
  if (resident_.defined()) return crop_images(resident_, loaded, canvas, normalise);
  return normalise != nullptr ? (*normalise)(loaded) : loaded;
}

}  // namespace lockstep

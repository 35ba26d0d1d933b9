#include "data/images/image_set.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "core/cache.h"
#include "core/error.h"
#include "core/hash.h"
#include "core/threads.h"
#include "kernels/crop.h"

namespace lockstep {
namespace {

ImageFacts measure(const Tensor& pixels) {
  ImageFacts facts{
      .height = pixels.size(0), .width = pixels.size(1), .channels = pixels.size(2), .hash = hash_pixels(pixels)};
  if (pixels.scalar_type() != at::kByte || facts.channels > 3) return facts;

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

/// Covers all that decides what is measured of a file.
uint64_t hash_reading(const ImageReading& reading) {
  const PlaneChoice& planes = reading.planes;
  return hash_bytes(fmt::format("{} {} {} {} {} {} {} {}", reading.white_level, reading.legacy, reading.for_bytes,
                                static_cast<int>(reading.dicom_window), planes.axes, planes.channels, planes.slices,
                                planes.frames));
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

RawImage ImageSource::decode(const ImageReading& reading) const {
  if (!array.defined()) return decode_raw_image(file.read(), reading);
  return {.pixels = in_common_type(array[row]).contiguous()};
}

std::string ImageSet::try_to_measure(int64_t id, const ImageReading& reading, ImageFacts& facts) const try {
  const ImageSource& source = sources_[id];
  const std::string bytes = source.array.defined() ? "" : source.file.read();
  const RawImage image = source.array.defined() ? source.decode(reading) : decode_raw_image(bytes, reading);
  const ImageTraits traits = traits_of(image);

  facts = measure(intensity_.hashed(image));
  facts.identity = (source.array.defined() ? source.identity : identify_planes(bytes, reading)).value_or(facts.hash);
  facts.traits = traits;
  facts.traits.depth.include(source.depth);
  facts.microns_per_pixel = image.microns_per_pixel.value_or(0);
  facts.file_hash = hash_bytes(bytes);
  facts.patient = image.patient.empty() ? 0 : hash_bytes(image.patient);
  return {};
} catch (const InputError& error) {
  return error.what();
}

void ImageSet::add(ImageSource source) {
  sources_.push_back(std::move(source));
  facts_.emplace_back();
}

void ImageSet::measure_with_cache(const SampleIds& files, const ImageReading& reading) {
  uint64_t key = hash_reading(reading);
  for (const int64_t id : files) key = hash_bytes(to_hex(sources_[id].file.stamp), key);

  std::vector<ImageFacts> found(files.size());
  const size_t size = std::span(found).size_bytes();
  const auto fill_cache = [&](const fs::path& path) {
    // The other ranks are waiting for this, so their cores are free.
    parallel_each(std::ssize(files), usable_cores(), [&](int64_t i) { try_to_measure(files[i], reading, found[i]); });
    write_file(path, {reinterpret_cast<const char*>(found.data()), size});
  };
  const std::string bytes = read_file(cached("images-5-" + to_hex(key), fill_cache));

  bytes.copy(reinterpret_cast<char*>(found.data()), size);
  for (size_t i = 0; i < files.size(); ++i) facts_[files[i]] = found[i];
}

Inspection ImageSet::inspect(int64_t id, const ImageReading& reading) {
  ImageFacts& facts = facts_[id];
  std::string problem;
  if (facts.height == 0) problem = try_to_measure(id, reading, facts);

  // The listing may come from the cache, and the file may have been repaired since. So it is looked up again.
  File& file = sources_[id].file;
  if (!problem.empty() && file.offset == 0 && file.holder.ends_with(file.name)) {
    file = File::on_disk(file.holder, file.name);
    problem = try_to_measure(id, reading, facts);
  }
  return {.hash = facts.hash, .problem = std::move(problem), .identity = facts.identity, .patient = facts.patient};
}

std::vector<Inspection> ImageSet::measure_all(const SampleIds& ids, int64_t threads) {
  constexpr size_t kWorthCaching = 256;
  const ImageReading how = reading();
  SampleIds files = ids;
  std::erase_if(files, [&](int64_t id) { return sources_[id].array.defined(); });
  if (files.size() >= kWorthCaching) measure_with_cache(files, how);

  std::vector<Inspection> inspections(ids.size());
  parallel_each(std::ssize(ids), threads, [&](int64_t i) { inspections[i] = inspect(ids[i], how); });
  return inspections;
}

std::vector<ImageTraits> ImageSet::traits(const SampleIds& ids) const {
  std::vector<ImageTraits> all(ids.size());
  std::ranges::transform(ids, all.begin(), [&](int64_t id) { return facts_[id].traits; });
  return all;
}

ReadImage ImageSet::reader_of(const SampleIds& ids) const {
  return [this, &ids](int64_t i) { return naming(name(ids[i]), [&] { return sources_[ids[i]].decode(reading()); }); };
}

std::vector<Inspection> ImageSet::survey(const SampleIds& ids, int64_t threads) {
  const bool was_8_bit = intensity_.is_8_bit();
  std::vector<Inspection> inspections = measure_all(ids, threads);
  const std::vector<std::string> problems = intensity_.examine(traits(ids), reader_of(ids), request_);

  // Images that turn out to belong to an 8-bit set are known by their bytes, so the others among them are read again.
  const auto is_8_bit = [&](int64_t id) {
    return facts_[id].traits.type == ImageTraits::Type::kBytes && facts_[id].channels <= 3;
  };
  if (!was_8_bit && intensity_.is_8_bit() && !std::ranges::all_of(ids, is_8_bit)) {
    for (const int64_t id : ids) facts_[id] = {};
    return survey(ids, threads);
  }

  for (size_t i = 0; i < ids.size(); ++i) {
    if (!problems[i].empty()) inspections[i].problem = problems[i];
  }
  return inspections;
}

void ImageSet::settle_levels(const SampleIds& train) {
  intensity_.settle_levels(traits(train), reader_of(train), request_.workers);
}

Tensor ImageSet::whole(int64_t id) const {
  return naming(name(id), [&] { return intensity_.scale(sources_[id].decode(reading())); });
}

PixelStatistics ImageSet::statistics(const SampleIds& ids) const {
  PixelStatistics result;
  if (!intensity_.is_8_bit()) {
    const Tensor pixels = sample_pixels(std::ssize(ids), [&](int64_t i) { return whole(ids[i]); }, request_.workers);
    for (const Tensor& channel : (255 * pixels.to(at::kDouble)).expand({-1, intensity_.input_channels()}).unbind(1)) {
      result.mean.push_back(channel.mean().item<double>());
      result.deviation.push_back(channel.std(/*unbiased=*/false).item<double>());
    }
    return result;
  }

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
  int64_t values = 0;
  for (const int64_t id : ids) values += facts_[id].height * facts_[id].width * facts_[id].channels;
  return values * static_cast<int64_t>(at::elementSize(value_type()));
}

Tensor ImageSet::decode_for(int64_t id, Crop& crop, bool may_shrink) const {
  const ImageSource& source = sources_[id];
  if (source.array.defined()) return whole(id);

  return naming(source.file.name, [&] {
    const std::string bytes = source.file.read();
    if (hash_bytes(bytes) != facts_[id].file_hash) {
      throw InputError("it changed after lockstep had checked it; `touch` its folder, and start again");
    }

    const int64_t shrink = may_shrink ? shrink_for(crop) : 1;
    const CropAxis y = shrink_crop_axis(crop.y, shrink);
    const CropAxis x = shrink_crop_axis(crop.x, shrink);
    const ImageReading how = reading();
    const bool is_taken_as_it_is = intensity_.is_8_bit() && how.planes.channels.empty();
    const auto part =
        is_taken_as_it_is ? decode_jpeg_part(bytes, {y.start, x.start, y.length, x.length}, shrink) : std::nullopt;
    if (!part) return intensity_.scale(decode_raw_image(bytes, how));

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
    size += facts_[id].height * facts_[id].width * facts_[id].channels;
  }
  resident_ = at::empty(size, at::device(device).dtype(value_type()));

  // A GPU may have more memory than its host, so the images are decoded and copied in chunks.
  constexpr int64_t kChunkValues = 64 << 20;
  for (auto first = ids.begin(); first != ids.end();) {
    const int64_t start = offsets_[*first];
    const auto last = std::find_if(first, ids.end(), [&](int64_t id) { return offsets_[id] >= start + kChunkValues; });
    const Tensor target = resident_.slice(0, start, last == ids.end() ? size : offsets_[*last]);
    const Tensor staged = device.is_cpu() ? target : at::empty(target.numel(), value_type());

    parallel_each(last - first, threads, [&](int64_t i) {
      const ImageFacts& image = facts_[first[i]];
      Crop all{0, image.width, image.channels, {0, image.height}, {0, image.width}};
      const Tensor pixels = decode_for(first[i], all, /*may_shrink=*/false);
      std::memcpy(static_cast<char*>(staged.data_ptr()) + (offsets_[first[i]] - start) * staged.element_size(),
                  pixels.const_data_ptr(), pixels.nbytes());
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

  Tensor batch = at::empty({std::ssize(ids), canvas.height, canvas.width, intensity_.input_channels()}, value_type());
  for (int64_t i = 0; i < std::ssize(ids); ++i) {
    const Tensor pixels = decode_for(ids[i], crops[i], may_shrink);
    crop_image(pixels, crops[i], batch, i);
  }
  return batch;
}

std::function<Tensor(std::vector<Crop>, Canvas)> ImageSet::open(int64_t id) const {
  return [this, id, pixels = resident_.defined() ? Tensor() : whole(id)](std::vector<Crop> crops, Canvas canvas) {
    const int64_t count = std::ssize(crops);
    if (!pixels.defined()) return load(SampleIds(count, id), std::move(crops), canvas);

    Tensor batch = at::empty({count, canvas.height, canvas.width, intensity_.input_channels()}, value_type());
    for (int64_t i = 0; i < count; ++i) crop_image(pixels, crops[i], batch, i);
    return batch;
  };
}

Tensor ImageSet::gather(const Tensor& loaded, Canvas canvas, const Normaliser* normalise) const {
  if (resident_.defined()) return crop_images(resident_, loaded, canvas, normalise, intensity_.input_channels());
  return normalise != nullptr ? (*normalise)(loaded) : loaded;
}

}  // namespace lockstep

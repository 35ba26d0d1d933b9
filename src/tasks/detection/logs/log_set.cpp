#include "tasks/detection/logs/log_set.h"

#include <cmath>
#include <numbers>

#include "core/console.h"
#include "core/hash.h"
#include "core/random.h"
#include "core/text.h"

namespace lockstep::detection {
namespace {

constexpr int64_t kLogsForWholeWellSplits = 5;
constexpr int64_t kSectionsToSplit = 10;
constexpr int64_t kLargestLog = int64_t{1} << 31;  // In pixels.

/// A patch's noise is a stretch of one long vector of noise, and starts at one of this many places.
constexpr int64_t kNoiseStarts = 1 << 18;

double median_of(const std::vector<Well>& wells, double WellRow::* member) {
  std::vector<double> values(wells.size());
  std::ranges::transform(wells, values.begin(), member);
  std::ranges::sort(values);
  return values[values.size() / 2];
}

/// Standard normal values, by the Box-Muller transform.
Tensor make_noise(int64_t count, int64_t seed) {
  Random random(seed, Purpose::kAugment);
  std::vector<float> values(count);
  for (float& value : values) {
    const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
    value = static_cast<float>(radius * std::cos(2 * std::numbers::pi * random.uniform()));
  }
  return at::tensor(values);
}

/// The sum of the 3 x 3 window around each pixel of [N, rows, columns]. The columns wrap around.
Tensor sum_around(const Tensor& x) {
  const Tensor across = at::constant_pad_nd(x + x.roll(1, 2) + x.roll(-1, 2), {0, 0, 1, 1});
  return across.slice(1, 0, -2) + across.slice(1, 1, -1) + across.slice(1, 2);
}

Geometry sinusoid_geometry(const SinusoidLossConfig& loss, at::Device device) {
  return {{{loss.depth}, {loss.dip}, {loss.azimuth, loss.periodic}}, device};
}

}  // namespace

std::span<const PlanePick> LogSet::Log::between(double first_row, double end_row) const {
  const auto from = [&](double row) { return std::ranges::lower_bound(picks, depth_at(row), {}, &PlanePick::depth); };
  return {from(first_row), from(end_row)};
}

LogSet::LogSet(Config& config, const DataRequest& request)
    : ObjectSet(config, request, sinusoid_geometry(config.sinusoid, request.device)), options_(config.data.logs) {
  if (request.own) settle_grid(request.config);
}

// How logs are cut depends on all of them, so their tables are read before any is listed.
void LogSet::settle_grid(const DataConfig& data) {
  std::vector<Well> wells;
  for (const fs::path& root : data.path) {
    if (!fs::exists(root)) data.scope()["path"].refuse(root.string() + " does not exist");
    Found& found = found_early_[root];
    found.wells = find_wells(root, /*with_picks=*/true, found.unlisted);
    std::ranges::copy(found.wells, std::back_inserter(wells));
  }

  options_.depth_step.settle(median_of(wells, &WellRow::step));
  options_.diameter.settle(median_of(wells, &WellRow::diameter));
  options_.patch_stride.settle(options_.patch_rows / 2);
  options_.sections.settle(default_sections(data, wells));
}

int64_t LogSet::default_sections(const DataConfig& data, const std::vector<Well>& wells) {
  const std::string split = data.split ? *data.split : "given";
  const bool has_val = data.val || std::ranges::count(wells, Split::kVal, &WellRow::split) > 0;
  const bool cuts_a_split = data.folds || (split == "given" ? !has_val : split != "none");
  if (!cuts_a_split) return 1;

  const int64_t folds = data.folds.value_or(0);
  const int64_t logs = std::ranges::count_if(wells, [](const Well& well) { return well.split != Split::kTest; });
  if (logs == 0 || logs >= std::max(kLogsForWholeWellSplits, folds)) return 1;
  return (std::max(kSectionsToSplit, folds) + logs - 1) / logs;
}

/// Refuses a well with no picks, since it may never have been picked, unless the config says that it has no planes.
void LogSet::require_picks(const Well& well) const {
  if (!well.picks.empty() || !labelled || request.legacy) return;
  if (std::ranges::count(options_.without_planes, lowercase(well.name), lowercase) > 0) return;
  throw InputError(
      "{0} has no picks: picks.csv does not name it, and no {0}.csv lies beside it. If it has not been picked, take it "
      "out of wells.csv. If it has no planes, list it in data.logs.without_planes",
      well.name);
}

const LogSet::Log& LogSet::add_log(const Well& well, std::vector<Unread>& unread) {
  require_picks(well);
  const bool is_new = names_.insert(well.name).second;
  if (!is_new) throw InputError("two logs are called {}; rename one, or list it once", well.name);

  // A log with more columns than this has probably been stored transposed.
  constexpr int64_t kMostAutomaticColumns = 4000;
  const Tensor stored = decode_log(well.log, options_.gap_values, request.legacy);
  if (!options_.columns && stored.size(1) > kMostAutomaticColumns) {
    throw InputError("{} has {} columns; a log has one row per depth", well.log.name, stored.size(1));
  }

  const double length = well.step * static_cast<double>(stored.size(0));
  const int64_t rows = std::max<int64_t>(1, std::llround(length / *options_.depth_step));
  const int64_t columns = options_.columns.settle(std::max<int64_t>(8, stored.size(1)));
  if (rows > kLargestLog / columns) {
    options_.depth_step.refuse(fmt::format("{} would have over 2 billion pixels", well.name));
  }

  Log& log = logs_.emplace_back(well, standardise_log(stored, rows, columns));
  log.step = length / static_cast<double>(rows);

  // The bits of a NaN that ATen has widened from float16 depend on the number of threads.
  log.identity = hash_bytes(bytes_of(stored.masked_fill(stored.isnan(), NAN)), stored.size(1));
  log.former_identity = hash_bytes(bytes_of(stored), stored.size(1));

  const int64_t outside = std::ssize(log.picks) - std::ssize(log.between(0, static_cast<double>(rows)));
  if (outside == 0) return log;

  const std::string where = fmt::format("{}, which runs from {:.2f} to {:.2f} m", log.name, log.top, log.top + length);
  if (outside == std::ssize(log.picks)) {
    throw InputError("no pick lies within {}; check the depths and their unit", where);
  }
  unread.push_back({well.log.name, fmt::format("{} outside {}; its other picks can be used",
                                               counted(outside, "pick lies", "picks lie"), where)});
  return log;
}

Listing LogSet::list(const fs::path& root) {
  // The run's own data was found by `settle_grid`. Other data is found here, and its logs stay whole.
  const auto early = found_early_.extract(root);
  const int64_t sections = early ? *options_.sections : 1;
  Found found = early ? early.mapped() : Found{};
  if (!early) found.wells = find_wells(root, labelled, found.unlisted);

  Listing listing{.unread = found.unlisted};
  for (const Well& well : found.wells) {
    const Log& log = add_log(well, listing.unread);
    const int64_t rows = log.pixels.size(0);
    const int64_t parts = log.split == Split::kTest ? 1 : std::clamp<int64_t>(rows / options_.patch_rows, 1, sections);

    for (int64_t part = 0; part < parts; ++part) {
      const int64_t first_id = std::ssize(patches_);
      cut_section(rows * part / parts, rows * (part + 1) / parts);
      for (int64_t id = first_id; id < std::ssize(patches_); ++id) {
        if (parts > 1) patches_[id].section = part;
        listing.samples.push_back(
            {.name = name(id), .split = log.split, .source = fmt::format("{} part {}", log.name, part + 1)});
      }
    }
  }
  return listing;
}

void LogSet::cut_section(int64_t begin, int64_t end) {
  const int64_t rows = std::min(options_.patch_rows, end - begin);
  const int64_t last = end - rows;                       // The first row of the last patch.
  const int64_t reach = *options_.patch_stride / 2 + 1;  // How far the augmentation may shift a patch.

  int64_t first = begin;
  auto own_from = static_cast<double>(begin);
  while (true) {
    // A patch's own rows end halfway between its centre and that of the next patch.
    const int64_t next = std::min(first + *options_.patch_stride, last);
    const double own_until = first == last ? static_cast<double>(end) : static_cast<double>(first + next + rows) / 2;
    patches_.push_back({.log = logs_.size() - 1,
                        .first = first,
                        .rows = rows,
                        .highest = std::max(begin, first - reach),
                        .lowest = std::min(last, first + reach),
                        .own_from = own_from,
                        .own_until = own_until});
    if (first == last) return;

    first = next;
    own_from = own_until;
  }
}

std::string LogSet::name(int64_t id) const {
  const Patch& patch = patches_[id];
  const Log& log = logs_[patch.log];
  return fmt::format("{} {:.3f}-{:.3f} m", log.name, log.depth_at(static_cast<double>(patch.first)),
                     log.depth_at(static_cast<double>(patch.first + patch.rows)));
}

std::vector<Inspection> LogSet::inspect(const SampleIds& ids, int64_t /*threads*/) {
  std::vector<Inspection> inspections;
  for (const int64_t id : ids) {
    const Patch& patch = patches_[id];
    const Log& log = logs_[patch.log];
    const Tensor pixels = log.pixels.narrow(0, patch.first, patch.rows);
    uint64_t hash = hash_bytes(bytes_of(pixels));
    for (const PlanePick& pick : own_picks({id})) {
      hash = hash_bytes(
          fmt::format("{} {} {} {} {}", pick.depth - log.top, pick.dip, pick.azimuth, pick.name, log.diameter), hash);
    }

    // The sections of one log may go to different splits, so each has an identity of its own.
    const auto of_section = [&](uint64_t whole) {
      return patch.section >= 0 ? hash_bytes(std::to_string(patch.section), whole) : whole;
    };
    inspections.push_back({.hash = hash,
                           .identity = of_section(log.identity),
                           .cut_from = patch.section >= 0 ? log.identity : 0,
                           .former_identity = of_section(log.former_identity)});
  }
  return inspections;
}

void LogSet::settle(const Splits& splits, const SampleIds& offered) {
  std::set<std::string> classes;
  for (const PlanePick& pick : own_picks(offered)) classes.insert(pick.name);
  config.data.classes.settle({classes.begin(), classes.end()});

  for (const Log& log : logs_) {
    for (const PlanePick& pick : log.between(0, static_cast<double>(log.pixels.size(0)))) {
      // `label_of` throws if the pick's class is unknown.
      static_cast<void>(label_of(pick.name, fmt::format("{} at {} m", log.name, pick.depth)));
      if (request.own && convert_dip(pick.dip, log.diameter, *options_.diameter) > options_.max_dip + 1e-9) {
        options_.scope()["max_dip"].refuse(fmt::format("{} has a dip of {} at {} m", log.name, pick.dip, pick.depth));
      }
    }
  }

  check_queries(splits);
  if (splits[Split::kTrain].empty()) return;
  check_trained_classes(class_counts(splits[Split::kTrain]));
  noise_ = make_noise(options_.patch_rows * *options_.columns + kNoiseStarts, seed).to(device);
}

int64_t LogSet::most_objects(int64_t id) const {
  const Patch& patch = patches_[id];
  const bool shifts = config.augmentation.has("shift");
  const int64_t highest = shifts ? patch.highest : patch.first;
  const int64_t lowest = shifts ? patch.lowest : patch.first;

  size_t most = 0;
  for (int64_t first = highest; first <= lowest; ++first) {
    const auto picks = logs_[patch.log].between(static_cast<double>(first), static_cast<double>(first + patch.rows));
    most = std::max(most, picks.size());
  }
  return static_cast<int64_t>(most);
}

std::vector<PlanePick> LogSet::own_picks(const SampleIds& ids) const {
  std::vector<PlanePick> picks;
  for (const int64_t id : ids) {
    const Log& log = logs_[patches_[id].log];
    for (const PlanePick& pick : log.between(patches_[id].own_from, patches_[id].own_until)) {
      picks.push_back(pick);
      picks.back().well = log.name;
    }
  }
  return picks;
}

std::vector<int64_t> LogSet::class_counts(const SampleIds& ids) const {
  std::vector<int64_t> counts(config.data.classes->size());
  for (const PlanePick& pick : own_picks(ids)) ++counts[label_of(pick.name, pick.well)];
  return counts;
}

Json LogSet::describe() const {
  return {{"classes", *config.data.classes},
          {"grid",
           {{"depth_step", *options_.depth_step},
            {"patch_rows", options_.patch_rows},
            {"patch_stride", *options_.patch_stride},
            {"diameter", *options_.diameter},
            {"max_dip", options_.max_dip}}}};
}

Json LogSet::totals(const SampleIds& ids) const {
  std::set<std::string> wells;
  int64_t most = 0;
  for (const int64_t id : ids) {
    wells.insert(logs_[patches_[id].log].name);
    most = std::max(most, most_objects(id));
  }
  return {
      {"wells", wells}, {"picks", own_picks(ids).size()}, {"most_picks", most}, {"class_counts", class_counts(ids)}};
}

std::string LogSet::summary() const {
  const auto& classes = *config.data.classes;
  return fmt::format("patches of {} x {} px ({:.2f} m) from {}; sinusoids of {} ({})", *options_.columns,
                     options_.patch_rows, *options_.depth_step * static_cast<double>(options_.patch_rows),
                     counted(std::ssize(logs_), "log"), counted(std::ssize(classes), "class", "classes"),
                     list_some(classes, 5));
}

double LogSet::convert_dip(double dip, double from_diameter, double to_diameter) {
  constexpr double kDegree = std::numbers::pi / 180;
  if (from_diameter == to_diameter) return dip;
  return std::atan(std::tan(dip * kDegree) * from_diameter / to_diameter) / kDegree;
}

std::vector<Object> LogSet::targets_of(const Patch& patch, int64_t first, bool mirrored, int64_t roll) const {
  const Log& log = logs_[patch.log];
  const auto top = static_cast<double>(first);
  const auto rows = static_cast<double>(patch.rows);
  const double turn = static_cast<double>(roll) / static_cast<double>(*options_.columns);

  // Each of the three numbers is scaled to 0..1.
  std::vector<Object> objects;
  for (const PlanePick& plane : log.between(top, top + rows)) {
    const double depth = (plane.depth - log.depth_at(top)) / (rows * log.step);
    const double dip = convert_dip(plane.dip, log.diameter, *options_.diameter) / options_.max_dip;
    const double azimuth = (mirrored ? -plane.azimuth : plane.azimuth) / 360 + turn;
    objects.push_back({.label = label_of(plane.name, log.name), .place = {depth, dip, azimuth - std::floor(azimuth)}});
  }
  return objects;
}

TensorMap LogSet::load(const Pick& pick) const {
  const auto [height, width] = largest_canvas();
  const int64_t count = std::ssize(pick.ids);
  const Tensor pixels = at::full({count, height, width}, NAN, at::kHalf);
  std::vector<std::vector<Object>> objects(count);
  std::vector<int64_t> sizes, moves;
  std::vector<double> tones;

  // The augmentation is drawn here. The shift is applied at once, and the rest in `prepare`.
  for (int64_t i = 0; i < count; ++i) {
    const Patch& patch = patches_[pick.ids[i]];
    const Log& log = logs_[patch.log];
    const LogPatch view =
        pick.is_training() ? config.augmentation.draw(View{}, seed, pick.position_of(i)).log : LogPatch{};
    const int64_t shift = std::llround(view.shift * static_cast<double>(*options_.patch_stride));
    const int64_t first = std::clamp(patch.first + shift, patch.highest, patch.lowest);
    const auto roll = static_cast<int64_t>(view.turn * static_cast<double>(width));

    std::memcpy(pixels[i].data_ptr(), log.pixels[first].const_data_ptr(), patch.rows * width * pixels.element_size());
    objects[i] = targets_of(patch, first, view.mirrored, roll);
    sizes.insert(sizes.end(), {patch.rows, width});

    // Column c of the view is column start + direction * c of the log.
    const int64_t start = view.mirrored ? roll - 1 : -roll;
    const int64_t direction = view.mirrored ? -1 : 1;
    const auto noise_start = static_cast<int64_t>(view.noise_key % kNoiseStarts);
    moves.insert(moves.end(), {start, direction, noise_start});
    tones.insert(tones.end(), {view.gain, view.offset, view.blur, view.noise});
  }

  TensorMap loaded{{"images", pixels}};
  const bool padded =
      std::ranges::any_of(pick.ids, [&](int64_t id) { return patches_[id].rows < options_.patch_rows; });
  if (padded) loaded["sizes"] = at::tensor(sizes).view({-1, 2});
  if (pick.is_training()) {
    loaded["moves"] = at::tensor(moves).view({count, 3, 1, 1});
    loaded["tones"] = at::tensor(tones).view({count, 4, 1, 1}).to(at::kFloat);
  }
  add_targets(loaded, pick, objects);
  return loaded;
}

Tensor LogSet::augment(Tensor images, const Tensor& moves, const Tensor& tones) const {
  const std::vector<Tensor> move = moves.unbind(1);
  const Tensor& start = move[0];
  const Tensor& direction = move[1];
  const Tensor& noise_start = move[2];

  const std::vector<Tensor> tone = tones.unbind(1);
  const Tensor& gain = tone[0];
  const Tensor& offset = tone[1];
  const Tensor& blur = tone[2];
  const Tensor& noise_scale = tone[3];

  // One gather both mirrors and rolls the columns.
  const int64_t rows = images.size(1);
  const int64_t columns = images.size(2);
  const Tensor source_columns = (start + direction * at::arange(columns, start.options())).remainder(columns);
  images = images.gather(2, source_columns.expand_as(images));

  // Gaps are NaN. They do not count in the blur of their neighbours, and they stay NaN.
  const Tensor blurred = sum_around(images.nan_to_num()) / sum_around(images.isfinite().type_as(images));
  const Tensor noise = noise_.take(noise_start + at::arange(rows * columns, start.options()).view_as(images[0]));
  return (images + blur * (blurred - images)) * gain + offset + noise_scale * noise;
}

TensorMap LogSet::prepare(const TensorMap& loaded) const {
  TensorMap batch = loaded;
  Tensor images = loaded.at("images").to(at::kFloat);
  if (batch.contains("moves")) {
    const Tensor moves = batch.extract("moves").mapped();
    const Tensor tones = batch.extract("tones").mapped();
    images = augment(std::move(images), moves, tones);
  }

  // Gaps become 0, and the one channel is repeated as R, G and B.
  batch["images"] = images.nan_to_num().unsqueeze(1).expand({-1, 3, -1, -1});
  return batch;
}

}  // namespace lockstep::detection

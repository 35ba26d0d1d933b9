// Decodes image files of any supported format. Errors give the cause; the caller adds the file's name.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/tensor_map.h"
#include "formats/image/depth.h"
#include "formats/image/stack.h"

namespace lockstep {

/// Whether the name ends like an image's, be it one that lockstep can decode or not. The format itself is told from the
/// contents.
bool has_image_extension(const std::string& name);

/// Whether it has one of the endings that storage format 1 passed over: PPM, DICOM and the formats that cannot
/// be decoded.
bool has_rare_image_extension(const std::string& name);

/// DICOM files often have no ending. They are known by a mark that ends at this byte.
inline constexpr int64_t kDicomMarkEnd = 132;
bool starts_like_dicom(std::string_view bytes);

/// Which DICOM files are seen through the window that they store.
enum class DicomWindow : uint8_t { kUnlessCalibrated, kAlways, kNever };

struct ImageReading {
  int64_t white_level = kFullWhite;  ///< The 16-bit value that becomes 255, where an image is reduced to bytes.
  bool legacy = false;               ///< See `DataRequest::legacy`. Further channels and pages are then dropped.
  bool for_bytes = true;             ///< Whether the model takes only 8-bit grey or RGB.
  PlaneChoice planes;
  DicomWindow dicom_window = DicomWindow::kUnlessCalibrated;
};

/// An upright image with the values that its file has.
struct RawImage {
  Tensor pixels;                           ///< [height, width, channels]: bytes, signed integers or floats.
  std::vector<std::string> channel_names;  ///< Empty if the file has none.
  std::optional<double> microns_per_pixel;
  std::string patient;  ///< A DICOM file's id of its patient.
  bool is_dicom = false;
  bool is_array = false;  ///< Whether it comes from NumPy, where 8-bit images often have a wider type.
};

/// Decodes JPEG, PNG, TIFF, WebP, BMP, GIF, PPM, DICOM or .npy. Alpha is dropped, unless the whole picture is in it. A
/// file that is damaged, or has planes of which `reading` says nothing, is an InputError that gives the cause.
RawImage decode_raw_image(std::string_view bytes, const ImageReading& reading);

/// The same for an array that holds one image.
RawImage raw_image_of_array(const Tensor& array, const ImageReading& reading);

/// The hash by which an image is known, from its pixels [height, width, channels].
uint64_t hash_pixels(const Tensor& pixels);

/// A hash of all planes of a file or an array, whichever of them `reading` chooses. Models that see other channels or
/// slices of one file then know it for the same sample. It is empty if `reading` chooses none.
std::optional<uint64_t> identify_planes(std::string_view bytes, const ImageReading& reading);
std::optional<uint64_t> identify_planes(const Tensor& array, const ImageReading& reading);

/// Reduces a grey or RGB image to bytes [height, width, 1 or 3], and refuses any other.
Tensor as_bytes(const RawImage& image, int64_t white_level);

/// Decodes a plain picture to bytes [height, width, 1 or 3].
inline Tensor decode_image(std::string_view bytes) { return as_bytes(decode_raw_image(bytes, {}), kFullWhite); }

/// Whether the last channel of [..., channels] only says what is see-through, as opposed to holding a measurement.
bool is_plain_alpha(const Tensor& pixels);

struct Region {
  int64_t top, left, height, width;
};

struct ImagePart {
  Tensor pixels;  ///< The rows of the region, and at least its columns.
  int64_t left;   ///< The first of those columns.
};

/// Decodes only `region` of a JPEG, after making the image `shrink` (1, 2, 4 or 8) times smaller. Empty for another
/// format, and for a JPEG that is turned or CMYK.
std::optional<ImagePart> decode_jpeg_part(std::string_view bytes, const Region& region, int64_t shrink);

/// Like `decode_image`, as floats and with the values as they are stored.
Tensor decode_values(std::string_view bytes, bool legacy);

/// The pages of a TIFF, without thumbnails and the smaller levels of a pyramid. Any other kind of file has one.
int64_t count_pages(std::string_view bytes);

/// The size of a pixel, from a TIFF's resolution tags or from a description that OME or ImageJ wrote. Bare resolution
/// tags count only if they are fine enough to be a microscope's.
std::optional<double> microns_in_tags(double pixels_per_unit, bool in_centimetres, const std::string& description);

/// Decodes a PNG or TIFF whose values are labels, to doubles [height, width, channels]. Nothing is scaled. See
/// `DataRequest` for `legacy`.
Tensor decode_labels(std::string_view bytes, bool legacy);

}  // namespace lockstep

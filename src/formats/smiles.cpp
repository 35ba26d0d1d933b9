#include "formats/smiles.h"

#include <GraphMol/MolOps.h>
#include <GraphMol/PeriodicTable.h>
#include <GraphMol/RWMol.h>
#include <GraphMol/SanitException.h>
#include <GraphMol/SmilesParse/SmilesParse.h>
#include <GraphMol/SmilesParse/SmilesWrite.h>
#include <RDGeneral/versions.h>

#include <algorithm>
#include <memory>
#include <ranges>

#include "core/cache.h"
#include "core/error.h"
#include "core/files.h"
#include "core/hash.h"
#include "core/json.h"
#include "core/text.h"
#include "core/threads.h"

namespace lockstep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Molecule, atoms, bonds, ends, scaffold, identity, problem)

namespace {

constexpr size_t kLongestSmiles = 5000;

/// The place of `value` in the list. One that is not listed takes the place after the last.
template <class Value>
int32_t index_in(Value value, std::initializer_list<Value> listed) {
  return static_cast<int32_t>(std::ranges::find(listed, value) - listed.begin());
}

/// The same for the list of all integers from `low` to `high`.
int32_t index_within(int64_t value, int64_t low, int64_t high) {
  return static_cast<int32_t>((value >= low && value <= high ? value : high + 1) - low);
}

std::array<int32_t, kAtomFeatureSizes.size()> features_of(const RDKit::Atom& atom) {
  using A = RDKit::Atom;
  return {
      index_within(atom.getAtomicNum(), 1, 118),
      index_in(atom.getChiralTag(), {A::CHI_UNSPECIFIED, A::CHI_TETRAHEDRAL_CW, A::CHI_TETRAHEDRAL_CCW, A::CHI_OTHER}),
      index_within(atom.getTotalDegree(), 0, 10),
      index_within(atom.getFormalCharge(), -5, 5),
      index_within(atom.getTotalNumHs(), 0, 8),
      index_within(atom.getNumRadicalElectrons(), 0, 4),
      index_in(atom.getHybridization(), {A::SP, A::SP2, A::SP3, A::SP3D, A::SP3D2}),
      atom.getIsAromatic() ? 1 : 0,
      atom.getOwningMol().getRingInfo()->numAtomRings(atom.getIdx()) > 0 ? 1 : 0};
}

std::array<int32_t, kBondFeatureSizes.size()> features_of(const RDKit::Bond& bond) {
  using B = RDKit::Bond;
  return {index_in(bond.getBondType(), {B::SINGLE, B::DOUBLE, B::TRIPLE, B::AROMATIC}),
          index_in(bond.getStereo(), {B::STEREONONE, B::STEREOZ, B::STEREOE, B::STEREOCIS, B::STEREOTRANS}),
          bond.getIsConjugated() ? 1 : 0};
}

/// For each atom, whether it lies in a ring or on a path between rings. Side chains are peeled off from their tips.
std::vector<bool> rings_and_linkers(const RDKit::ROMol& molecule) {
  std::vector<bool> kept(molecule.getNumAtoms(), true);
  std::vector<unsigned> degrees(molecule.getNumAtoms());
  std::vector<const RDKit::Atom*> tips;
  for (const RDKit::Atom* atom : molecule.atoms()) {
    degrees[atom->getIdx()] = atom->getDegree();
    if (atom->getDegree() <= 1) tips.push_back(atom);
  }

  while (!tips.empty()) {
    const RDKit::Atom* tip = tips.back();
    tips.pop_back();
    kept[tip->getIdx()] = false;
    for (const RDKit::Atom* neighbour : molecule.atomNeighbors(tip)) {
      unsigned& degree = degrees[neighbour->getIdx()];
      --degree;
      if (degree == 1) tips.push_back(neighbour);
    }
  }
  return kept;
}

/// A hydrogen takes the place of the side chain that this atom loses.
void cap_with_hydrogen(RDKit::Atom& atom) {
  constexpr int kCarbon = 6;
  if (atom.getIsAromatic() && atom.getAtomicNum() != kCarbon) {
    atom.setNumExplicitHs(1);
  } else if (atom.getNoImplicit() || atom.getChiralTag() != RDKit::Atom::CHI_UNSPECIFIED) {
    atom.setNoImplicit(false);
    atom.setNumExplicitHs(0);
    atom.setChiralTag(RDKit::Atom::CHI_UNSPECIFIED);
  }
}

/// The rings, their linkers, and the atoms that are double-bonded to those. RDKit's own MurckoDecompose gives the same,
/// but in a time that is cubic in the atoms.
std::string scaffold_of(const RDKit::ROMol& molecule) {
  const std::vector<bool> kept = rings_and_linkers(molecule);
  if (std::ranges::count(kept, true) == 0) return {};

  RDKit::RWMol core(molecule);
  core.beginBatchEdit();
  for (const RDKit::Atom* atom : molecule.atoms()) {
    if (kept[atom->getIdx()]) continue;

    bool stays = false;
    for (const RDKit::Bond* bond : molecule.atomBonds(atom)) {
      const unsigned other = bond->getOtherAtomIdx(atom->getIdx());
      if (!kept[other]) continue;
      stays = bond->getBondType() == RDKit::Bond::DOUBLE;
      if (!stays) cap_with_hydrogen(*core.getAtomWithIdx(other));
    }
    if (!stays) core.removeAtom(atom->getIdx());
  }
  core.commitBatchEdit();

  core.clearComputedProps();
  core.updatePropertyCache();
  RDKit::MolOps::symmetrizeSSSR(core);
  return RDKit::MolToSmiles(core);
}

bool is_chiral(const RDKit::ROMol& molecule) {
  const auto has_tag = [&](unsigned atom) {
    return molecule.getAtomWithIdx(atom)->getChiralTag() != RDKit::Atom::CHI_UNSPECIFIED;
  };
  return std::ranges::any_of(std::views::iota(0U, molecule.getNumAtoms()), has_tag);
}

/// The molecule with its atoms in the canonical order, and with R and S in place of clockwise and counterclockwise.
/// A centre that has no such name, as in a cis or trans ring, keeps the tag that this order gives it.
std::unique_ptr<RDKit::ROMol> with_configurations(const std::string& canonical) {
  std::unique_ptr<RDKit::ROMol> molecule(RDKit::SmilesToMol(canonical));
  if (!molecule) throw InputError("RDKit cannot read its own spelling of it");

  for (RDKit::Atom* atom : molecule->atoms()) {
    if (std::string code; atom->getPropIfPresent(RDKit::common_properties::_CIPCode, code))
      atom->setChiralTag(code == "R" ? RDKit::Atom::CHI_TETRAHEDRAL_CW : RDKit::Atom::CHI_TETRAHEDRAL_CCW);
  }
  return molecule;
}

/// The most bonds between the first atom of a fragment and another of its atoms.
int64_t longest_reach(const RDKit::ROMol& molecule) {
  std::vector<int64_t> distances(molecule.getNumAtoms(), -1);
  for (const RDKit::Atom* start : molecule.atoms()) {
    if (distances[start->getIdx()] >= 0) continue;

    // A breadth-first search of this atom's fragment.
    distances[start->getIdx()] = 0;
    std::vector reached{start};
    for (size_t next = 0; next < reached.size(); ++next) {
      for (const RDKit::Atom* neighbour : molecule.atomNeighbors(reached[next])) {
        if (distances[neighbour->getIdx()] >= 0) continue;
        distances[neighbour->getIdx()] = distances[reached[next]->getIdx()] + 1;
        reached.push_back(neighbour);
      }
    }
  }
  return std::ranges::max(distances);
}

/// Returns null if the text is not SMILES. RDKit's search for stereocentres takes minutes on a very long chain, so it
/// is left out where there are none to find.
std::unique_ptr<RDKit::ROMol> to_rdkit(const std::string& smiles) {
  constexpr int64_t kLongestStereoChain = 1000;
  if (std::ssize(smiles) <= kLongestStereoChain) return std::unique_ptr<RDKit::ROMol>(RDKit::SmilesToMol(smiles));

  std::unique_ptr<RDKit::RWMol> bare(RDKit::SmilesToMol(smiles, /*debugParse=*/0, /*sanitize=*/false));
  if (!bare) return nullptr;

  const bool has_stereo_marks = smiles.find_first_of("@/\\") != std::string::npos;
  if (!has_stereo_marks) {
    RDKit::MolOps::removeHs(*bare, /*implicitOnly=*/false, /*updateExplicitCount=*/true);
    bare->setProp(RDKit::common_properties::_StereochemDone, 1);
    return bare;
  }

  if (longest_reach(*bare) > kLongestStereoChain)
    throw InputError("a molecule with stereo marks may be {} bonds long", kLongestStereoChain);
  return std::unique_ptr<RDKit::ROMol>(RDKit::SmilesToMol(smiles));
}

/// Refuses text of which RDKit would read only a part, or which would take it very long.
void require_plain_smiles(const std::string& smiles) {
  if (smiles.empty()) throw InputError("the SMILES is empty");
  if (smiles.size() > kLongestSmiles) throw InputError("a SMILES may have {} characters", kLongestSmiles);

  // RDKit takes what follows a space for a name, and stops at a byte outside ASCII. An extension may follow " |".
  const size_t end = std::min(smiles.find(" |"), smiles.find_last_not_of(' ') + 1);
  const auto is_visible_ascii = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (!std::ranges::all_of(std::string_view(smiles).substr(0, end), is_visible_ascii)) {
    throw InputError("'{}' has a space or another character that SMILES does not use", smiles);
  }
}

Molecule parse_smiles(const std::string& smiles, Chirality chirality) try {
  require_plain_smiles(smiles);
  std::unique_ptr<RDKit::ROMol> parsed = to_rdkit(smiles);
  if (!parsed) throw InputError("'{}' is not valid SMILES; check its brackets, ring numbers and elements", smiles);

  Molecule molecule;
  molecule.scaffold = scaffold_of(*parsed);
  const std::string canonical = RDKit::MolToSmiles(*parsed);
  molecule.identity = hash_bytes(canonical);
  if (chirality == Chirality::kConfiguration && is_chiral(*parsed)) parsed = with_configurations(canonical);

  for (const RDKit::Atom* atom : parsed->atoms()) {
    std::ranges::copy(features_of(*atom), std::back_inserter(molecule.atoms));
  }
  for (const RDKit::Bond* bond : parsed->bonds()) {
    std::ranges::copy(features_of(*bond), std::back_inserter(molecule.bonds));
    molecule.ends.push_back(static_cast<int32_t>(bond->getBeginAtomIdx()));
    molecule.ends.push_back(static_cast<int32_t>(bond->getEndAtomIdx()));
  }
  return molecule;
} catch (const InputError& error) {
  return {.problem = error.what()};
} catch (const std::exception& error) {
  return {.problem = fmt::format("'{}' is not a valid molecule: {}", smiles, first_line(error.what()))};
}

std::vector<Molecule> parse_all(const std::vector<std::string>& smiles, Chirality chirality, int64_t threads) {
  // RDKit adds an environment variable for its first molecule. That can free the environment while another thread is
  // reading it, so one molecule is parsed before the threads start.
  parse_smiles("C", chirality);

  std::vector<Molecule> molecules(smiles.size());
  parallel_each(std::ssize(smiles), threads, [&](int64_t i) { molecules[i] = parse_smiles(smiles[i], chirality); });
  return molecules;
}

}  // namespace

std::vector<Molecule> read_molecules(const std::vector<std::string>& smiles, Chirality chirality, int64_t threads) {
  constexpr size_t kWorthCaching = 256;
  if (smiles.size() < kWorthCaching) return parse_all(smiles, chirality, threads);

  uint64_t key = hash_bytes(rdkit_version(), static_cast<uint64_t>(chirality));
  for (const std::string& text : smiles) key = hash_bytes(text, key);
  const fs::path entry = cached("molecules-2-" + to_hex(key), [&](const fs::path& path) {
    std::string bytes;
    // The other ranks are waiting for this, so their cores are free.
    for (const Molecule& molecule : parse_all(smiles, chirality, usable_cores()))
      nlohmann::json::to_msgpack(molecule, bytes);
    write_file(path, bytes);
  });

  std::istringstream stream(read_file(entry));
  std::vector<Molecule> molecules(smiles.size());
  for (Molecule& molecule : molecules) nlohmann::json::from_msgpack(stream, /*strict=*/false).get_to(molecule);
  return molecules;
}

std::string describe_atom_feature(size_t feature, int32_t value) {
  enum Feature : uint8_t { kElement, kChirality, kDegree, kCharge, kHydrogens, kRadicals, kHybridisation, kAromatic };
  constexpr int32_t kLastElement = 118;
  constexpr int32_t kLowestCharge = -5;
  constexpr std::array kHybridisations{"sp", "sp2", "sp3", "sp3d", "sp3d2", "an unusual"};

  switch (feature) {
    case kElement:
      return "the element " + RDKit::PeriodicTable::getTable()->getElementSymbol(value < kLastElement ? value + 1 : 0);
    case kChirality:
      return value == 0 ? "an atom with no chirality" : "a chiral centre of this hand";
    case kDegree:
      return "an atom with " + counted(value, "neighbour");
    case kCharge:
      return fmt::format("a charge of {:+}", value + kLowestCharge);
    case kHydrogens:
      return "an atom with " + counted(value, "hydrogen");
    case kRadicals:
      return "an atom with " + counted(value, "radical electron");
    case kHybridisation:
      return fmt::format("{} hybridisation", kHybridisations.at(value));
    case kAromatic:
      return value == 1 ? "an aromatic atom" : "an atom that is not aromatic";
    default:
      return value == 1 ? "a ring" : "an atom outside a ring";
  }
}

std::string describe_bond_feature(size_t feature, int32_t value) {
  enum Feature : uint8_t { kType, kStereo };
  constexpr std::array kTypes{"a single", "a double", "a triple", "an aromatic", "an unusual"};
  constexpr std::array kStereoKinds{"no", "Z", "E", "cis", "trans", "unknown"};

  switch (feature) {
    case kType:
      return fmt::format("{} bond", kTypes.at(value));
    case kStereo:
      return fmt::format("a bond with {} stereochemistry", kStereoKinds.at(value));
    default:
      return value == 1 ? "a conjugated bond" : "a bond that is not conjugated";
  }
}

std::string rdkit_version() { return RDKit::rdkitVersion; }

}  // namespace lockstep

"""Builds the Sluice checkout that this file is in. docs/building.md shows how to use it."""

import re
from pathlib import Path

from spack_repo.builtin.build_systems.cmake import CMakePackage
from spack_repo.builtin.build_systems.cuda import CudaPackage
from spack_repo.builtin.build_systems.rocm import ROCmPackage

from spack.package import conflicts, depends_on, license, requires, variant, version, when

CHECKOUT = Path(__file__).resolve().parents[6]
VERSION = re.findall(r"Sluice VERSION ([\d.]+)", (CHECKOUT / "CMakeLists.txt").read_text())[0]


class Sluice(CMakePackage, CudaPackage, ROCmPackage):
    """A C++20 library and benchmark suite that moves data between NVMe storage and GPU memory for
    Kokkos programs."""

    git = CHECKOUT.as_uri()

    license("Apache-2.0")

    # With no branch or tag, Spack clones the commit that is checked out.
    version(VERSION)

    variant("hdf5", default=True, description="HDF5 files and checkpoints")
    variant("bench", default=True, description="The programs sluice and sluice-report")
    with when("+bench"):
        variant("mpi", default=False, description="Run the program sluice on several MPI ranks")
        variant("pipeline", default=False, description="The pipeline suite, with Kokkos Kernels")
        variant("plot", default=False, description="matplotlib and SciPy for sluice-report")

    requires("platform=linux", msg="Sluice runs only on Linux")
    conflicts("+cuda", when="+rocm", msg="Kokkos has one GPU backend at a time")

    depends_on("c", type="build")
    depends_on("cxx", type="build")
    depends_on("cmake@3.22:", type="build")
    depends_on("nlohmann-json", type="build")
    depends_on("xxhash@0.8:", type="build")

    # The library is static, so find_package(Sluice) looks for all of these again.
    depends_on("pkgconfig", type=("build", "run"))
    depends_on("fmt")
    depends_on("hwloc@2.5:")
    depends_on("libdeflate@1.14:")
    depends_on("liburing")
    depends_on("zlib-api")
    depends_on("zstd")
    depends_on("hdf5@1.10.7:", when="+hdf5")
    # The headers of a parallel HDF5 include mpi.h.
    depends_on("mpi", when="+hdf5 ^hdf5+mpi")

    depends_on("kokkos@3.4:5")

    with when("+cuda"):
        depends_on("cuda@12:")
        # Sluice is tested with nvcc, and not with Clang as the CUDA compiler.
        depends_on("kokkos@4.1: +cuda +wrapper cxxstd=20")
    for arch in CudaPackage.cuda_arch_values:
        depends_on(f"kokkos cuda_arch={arch}", when=f"+cuda cuda_arch={arch}")
    conflicts("cuda_arch=none", when="+cuda", msg="Kokkos needs a cuda_arch, such as cuda_arch=90")
    depends_on("kokkos ~cuda", when="~cuda")

    depends_on("kokkos@4: +rocm ~cmake_lang cxxstd=20", when="+rocm")
    for arch in ROCmPackage.amdgpu_targets:
        depends_on(f"kokkos amdgpu_target={arch}", when=f"+rocm amdgpu_target={arch}")
    depends_on("kokkos ~rocm", when="~rocm")

    with when("+bench"):
        depends_on("benchmark")
        depends_on("cli11", type="build")
        depends_on("tomlplusplus")
        depends_on("python@3.9:", type=("build", "run"))
    depends_on("mpi@3:", when="+mpi")
    depends_on("kokkos-kernels", when="+pipeline")
    depends_on("py-matplotlib@3.5:", type="run", when="+plot")
    depends_on("py-scipy", type="run", when="+plot")

    def cmake_args(self):
        spec = self.spec
        args = [
            self.define("SLUICE_BUILD_TESTS", False),
            self.define_from_variant("SLUICE_BUILD_BENCH", "bench"),
            self.define_from_variant("SLUICE_CUDA", "cuda"),
            self.define_from_variant("SLUICE_HIP", "rocm"),
            self.define_from_variant("SLUICE_HDF5", "hdf5"),
            self.define("Kokkos_ROOT", spec["kokkos"].prefix),
        ]
        if spec.satisfies("+hdf5"):
            args.append(self.define("HDF5_ROOT", spec["hdf5"].prefix))
        if spec.satisfies("+bench"):
            args += [
                self.define_from_variant("SLUICE_MPI", "mpi"),
                self.define("SLUICE_REPORT_PYTHON", spec["python"].command.path),
                self.define("CMAKE_DISABLE_FIND_PACKAGE_KokkosKernels", "~pipeline" in spec),
            ]
        if spec.satisfies("+pipeline"):
            args.append(self.define("KokkosKernels_ROOT", spec["kokkos-kernels"].prefix))
        if spec.satisfies("+cuda"):
            args += self.cuda_args()
        if spec.satisfies("+rocm"):
            args += self.rocm_args()
        return args

    def cuda_args(self):
        # Sluice looks up its kernels by the GPU's major version, so cuda_arch=86 needs sm_80. The
        # driver compiles compute_75 for every other GPU.
        [arch] = self.spec.variants["cuda_arch"].value
        major = int(arch.rstrip("af")) // 10
        return [
            self.define("CUDAToolkit_ROOT", self.spec["cuda"].prefix),
            self.define("SLUICE_CUDA_ARCHITECTURES", [f"sm_{major}0", "compute_75"]),
        ]

    def rocm_args(self):
        spec = self.spec
        args = [
            self.define("hip_ROOT", spec["hip"].prefix),
            self.define("SLUICE_HIP_COMPILER", spec["llvm-amdgpu"].prefix.bin.join("clang++")),
            self.define("SLUICE_HIP_ARCHITECTURES", spec.variants["amdgpu_target"].value),
        ]
        # The program includes Kokkos, so it needs the compiler that Kokkos's recipe has chosen.
        if spec.satisfies("+bench"):
            kokkos = spec["kokkos"]
            has_clang = kokkos.satisfies("%cxx=clang") or kokkos.satisfies("%cxx=rocmcc")
            compiler = kokkos["cxx"].package.cxx if has_clang else spec["hip"].hipcc
            args.append(self.define("CMAKE_CXX_COMPILER", compiler))
        return args

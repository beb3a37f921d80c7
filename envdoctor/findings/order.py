"""How the findings relate: which is named first, and which only follows from another.

A check and a log have different orders on purpose. A check ranks what would fail first when a
program starts. A log shows a program that got past some faults, so what happens at run time comes
before a failed import.
"""

from __future__ import annotations

from envdoctor.findings import (
    amd,
    apple,
    bad_values,
    collectives,
    companions,
    cuda_usage,
    cudnn,
    dependencies,
    devices,
    driver,
    driver_version,
    extension_archs,
    extensions,
    failed_installs,
    features,
    gpu_state,
    imports,
    install,
    interpreters,
    jobs,
    kernels,
    libraries,
    limits,
    memory,
    missing_imports,  # noqa: F401 (It adds a way of finding package-missing.)
    nodes,
    package_files,
    prerequisites,
    projects,
    requirements,
    rocm_faults,
    runtimes,
    system,
    toolchain,
    training,
    trials,
    unexplained,
    vendors,
    wheels,
)
from envdoctor.findings.base import FindingType

CHECK_ORDER = (
    driver.DRIVER_LIBRARY_MISMATCH,
    driver.DRIVER_UNRESPONSIVE,
    driver.DRIVER_MISSING,
    driver.CUDA_INIT_FAILED,
    devices.DEVICES_HIDDEN,
    interpreters.RESTART_NEEDED,
    interpreters.TORCH_SHADOWED,
    interpreters.WRONG_INTERPRETER,
    apple.PYTHON_UNDER_ROSETTA,
    install.INSTALL_DAMAGED,
    install.TORCH_MISSING,
    libraries.LIBRARY_SHADOWED,
    libraries.LIBRARY_MISSING,
    system.MKL_MISMATCH,
    system.EXECUTABLE_STACK,
    system.WINDOWS_DLL_LOAD,
    install.TORCH_CPU_BUILD,
    vendors.TORCH_WRONG_VENDOR,
    amd.AMD_GPU_UNREACHABLE,
    amd.AMD_GPU_UNSUPPORTED,
    apple.MACOS_TOO_OLD,
    devices.NO_USABLE_GPU,
    kernels.GPU_TOO_OLD_FOR_TORCH,
    kernels.GPU_TOO_NEW_FOR_TORCH,
    cudnn.GPU_TOO_OLD_FOR_CUDNN,
    driver_version.DRIVER_TOO_OLD,
    kernels.GPU_TOO_NEW_FOR_JIT,
    companions.COMPANION_MISMATCH,
    libraries.LIBSTDCXX_TOO_OLD,
    extensions.EXTENSION_TORCH_ABI,
    extensions.EXTENSION_CUDA_MISMATCH,
    extensions.EXTENSION_CPU_BUILD,
    extension_archs.EXTENSION_ARCH_MISSING,
    runtimes.RUNTIME_CPU_ONLY,
    runtimes.RUNTIME_CUDNN_TOO_OLD,
    runtimes.RUNTIME_NEEDS_PRELOAD,
    companions.NUMPY_ABI,
    package_files.PACKAGE_SHADOWED,
    dependencies.PACKAGE_MISSING,
    imports.TORCH_API_MISMATCH,
    imports.PACKAGE_VERSION_CLASH,
    requirements.REQUIREMENT_CONFLICT,
    trials.IMPORT_FAILED,
    trials.COMPUTATION_FAILED,
    trials.GPU_P2P_BROKEN,
    trials.ALL_REDUCE_FAILED,
    features.GPU_LACKS_FEATURE,
    features.TORCH_LACKS_FEATURE,
    requirements.GPU_MEMORY_TOO_SMALL,
    features.JIT_TOOLCHAIN_MISSING,
    prerequisites.NO_KNOWN_SOURCE,
    limits.PROBE_FAILED,
    limits.NEWER_THAN_MATRIX,
    devices.MASK_ITEM_IGNORED,
    driver_version.DRIVER_MINOR_BEHIND,
    toolchain.NVCC_MISSING,
    toolchain.NVCC_TORCH_MISMATCH,
    toolchain.CUDA_HEADERS_MISSING,
    toolchain.ARCH_LIST_REJECTED,
    toolchain.GPU_TOO_NEW_FOR_NVCC,
    toolchain.ARCH_DROPPED_BY_NVCC,
    toolchain.HOST_COMPILER_UNSUPPORTED,
    prerequisites.PYTHON_HEADERS_MISSING,
    prerequisites.BUILD_TOOLS_MISSING,
    prerequisites.SOURCE_OUTDATED,
    memory.HOST_OUT_OF_MEMORY,
    gpu_state.GPU_MEMORY_ERRORS,
    gpu_state.GPU_BUSY,
    gpu_state.GPU_THROTTLED,
    gpu_state.GPU_LINK_NARROW,
    memory.SHM_TOO_SMALL,
    memory.DISK_FULL,
)
"""The findings that facts can show. Of two with one severity, the earlier is the likelier cause."""

NAMED_ASSERTS = (
    bad_values.LABEL_OUT_OF_RANGE,
    bad_values.EMBEDDING_OUT_OF_RANGE,
    bad_values.INDEX_OUT_OF_RANGE,
    bad_values.BCE_INPUT_OUT_OF_RANGE,
    bad_values.INVALID_PROBABILITIES,
)
"""The kernel asserts that name their fault. Of several in a log, the first to fire is the cause."""

SPOIL_CUDA = (*NAMED_ASSERTS, bad_values.DEVICE_SIDE_ASSERT, bad_values.ILLEGAL_MEMORY_ACCESS)
"""After one of these, every CUDA call of the process fails."""

LOG_ORDER = (
    memory.SHM_TOO_SMALL,
    memory.DISK_FULL,
    install.TORCH_CPU_BUILD,
    vendors.TORCH_WRONG_VENDOR,
    driver.DRIVER_LIBRARY_MISMATCH,
    gpu_state.GPU_MEMORY_ERRORS,
    driver.DRIVER_UNRESPONSIVE,
    driver_version.DRIVER_TOO_OLD,
    driver.CUDA_INIT_FAILED,
    driver.DRIVER_MISSING,
    devices.DEVICES_HIDDEN,
    kernels.GPU_TOO_OLD_FOR_TORCH,
    kernels.GPU_TOO_NEW_FOR_TORCH,
    cudnn.GPU_TOO_OLD_FOR_CUDNN,
    amd.AMD_GPU_UNSUPPORTED,
    kernels.GPU_TOO_NEW_FOR_JIT,
    extension_archs.EXTENSION_ARCH_MISSING,
    kernels.KERNEL_IMAGE_MISSING,
    features.GPU_LACKS_FEATURE,
    *NAMED_ASSERTS,
    bad_values.DEVICE_SIDE_ASSERT,
    memory.GPU_OUT_OF_MEMORY,
    bad_values.ILLEGAL_MEMORY_ACCESS,
    cuda_usage.INVALID_DEVICE_ORDINAL,
    cuda_usage.FORK_AFTER_CUDA_INIT,
    rocm_faults.ROCM_FAILED,
    training.TENSORS_ON_TWO_DEVICES,
    training.DTYPE_MISMATCH,
    jobs.MODULE_NOT_LOADED,
    wheels.NO_WHEEL_FOR_PYTHON,
    prerequisites.BUILD_ISOLATION,
    interpreters.TORCH_SHADOWED,
    toolchain.NVCC_MISSING,
    toolchain.CUDA_HEADERS_MISSING,
    toolchain.NVCC_TORCH_MISMATCH,
    toolchain.GPU_TOO_NEW_FOR_NVCC,
    toolchain.ARCH_DROPPED_BY_NVCC,
    toolchain.HOST_COMPILER_UNSUPPORTED,
    system.EXECUTABLE_STACK,
    libraries.LIBSTDCXX_TOO_OLD,
    system.MKL_MISMATCH,
    libraries.LIBRARY_SHADOWED,
    extensions.EXTENSION_TORCH_ABI,
    companions.COMPANION_MISMATCH,
    extensions.EXTENSION_CUDA_MISMATCH,
    libraries.LIBRARY_MISSING,
    extensions.EXTENSION_CPU_BUILD,
    companions.NUMPY_ABI,
    memory.HOST_OUT_OF_MEMORY,
    system.WINDOWS_DLL_LOAD,
    features.JIT_TOOLCHAIN_MISSING,
    install.INSTALL_DAMAGED,
    failed_installs.BUILD_FAILED,
    failed_installs.INSTALL_FAILED,
    training.LOSS_NOT_FINITE,
    runtimes.RUNTIME_CPU_ONLY,
)
"""The findings that a text can show. Of two that ended a run, the earlier is the likelier cause."""

FOLLOW_ANY_FAILURE = (
    collectives.COLLECTIVE_TIMEOUT,
    collectives.NCCL_FAILED,
    jobs.JOB_CANCELLED,
    jobs.PROCESS_DIED,
)
"""What a job's other processes report when one fails. Each counts only without such a cause."""

LAST_IN_LOGS = (
    prerequisites.PYTHON_HEADERS_MISSING,
    prerequisites.BUILD_TOOLS_MISSING,
    requirements.REQUIREMENT_CONFLICT,
    install.TORCH_MISSING,
    toolchain.ARCH_LIST_REJECTED,
    interpreters.WRONG_INTERPRETER,
    trials.GPU_P2P_BROKEN,
    imports.TORCH_API_MISMATCH,
    package_files.PACKAGE_SHADOWED,
    imports.PACKAGE_VERSION_CLASH,
    dependencies.PACKAGE_MISSING,
    unexplained.CUDA_ERROR_UNEXPLAINED,
    nodes.NODE_SILENT,
    nodes.ENVIRONMENTS_DIFFER,
    bad_values.STALE_CONTEXT,
    cuda_usage.CUDA_ON_A_MAC,
    jobs.JOB_TIME_LIMIT,
    *FOLLOW_ANY_FAILURE,
)
"""The other findings that a text can show. They come after those above, and rank alike."""

OF_ENDINGS = (unexplained.FAILURE_UNEXPLAINED,)
"""The notes on how a text's run ended."""

OF_DEPENDENCY_FILES = (wheels.INDEX_MISSING, wheels.LINE_NOT_UNDERSTOOD)
"""The notes that only `plan -r` gives, in the order of the file."""

OF_PROJECTS = (projects.NO_SOLUTION, projects.BUILD_NEEDED)
"""The findings that only `setup` gives."""

FOLLOWS: dict[FindingType, tuple[FindingType, ...]] = {
    libraries.LIBRARY_MISSING: (install.INSTALL_DAMAGED,),
    extensions.EXTENSION_TORCH_ABI: (
        install.TORCH_CPU_BUILD,
        vendors.TORCH_WRONG_VENDOR,
        companions.COMPANION_MISMATCH,
    ),
    extensions.EXTENSION_CUDA_MISMATCH: (
        install.TORCH_CPU_BUILD,
        vendors.TORCH_WRONG_VENDOR,
        companions.COMPANION_MISMATCH,
        extensions.EXTENSION_TORCH_ABI,
    ),
    extensions.EXTENSION_CPU_BUILD: (
        install.TORCH_CPU_BUILD,
        vendors.TORCH_WRONG_VENDOR,
        companions.COMPANION_MISMATCH,
    ),
    extension_archs.EXTENSION_ARCH_MISSING: (
        install.TORCH_CPU_BUILD,
        vendors.TORCH_WRONG_VENDOR,
        companions.COMPANION_MISMATCH,
    ),
    system.WINDOWS_DLL_LOAD: (install.INSTALL_DAMAGED,),
    companions.COMPANION_MISMATCH: (install.TORCH_CPU_BUILD, vendors.TORCH_WRONG_VENDOR),
    requirements.REQUIREMENT_CONFLICT: (
        extensions.EXTENSION_TORCH_ABI,
        extensions.EXTENSION_CUDA_MISMATCH,
    ),
    imports.TORCH_API_MISMATCH: (install.INSTALL_DAMAGED, companions.COMPANION_MISMATCH),
    install.TORCH_MISSING: (interpreters.WRONG_INTERPRETER,),
    toolchain.GPU_TOO_NEW_FOR_NVCC: (toolchain.NVCC_TORCH_MISMATCH,),
    toolchain.ARCH_DROPPED_BY_NVCC: (toolchain.NVCC_TORCH_MISMATCH,),
    trials.IMPORT_FAILED: (
        interpreters.TORCH_SHADOWED,
        interpreters.WRONG_INTERPRETER,
        install.INSTALL_DAMAGED,
        libraries.LIBRARY_MISSING,
        libraries.LIBRARY_SHADOWED,
        libraries.LIBSTDCXX_TOO_OLD,
        companions.COMPANION_MISMATCH,
        extensions.EXTENSION_TORCH_ABI,
        extensions.EXTENSION_CUDA_MISMATCH,
        companions.NUMPY_ABI,
        imports.TORCH_API_MISMATCH,
        imports.PACKAGE_VERSION_CLASH,
        dependencies.PACKAGE_MISSING,
        system.MKL_MISMATCH,
        system.EXECUTABLE_STACK,
        system.WINDOWS_DLL_LOAD,
    ),
    trials.COMPUTATION_FAILED: (
        driver.DRIVER_LIBRARY_MISMATCH,
        driver.DRIVER_UNRESPONSIVE,
        driver.CUDA_INIT_FAILED,
        driver_version.DRIVER_TOO_OLD,
        libraries.LIBRARY_SHADOWED,
        kernels.GPU_TOO_OLD_FOR_TORCH,
        kernels.GPU_TOO_NEW_FOR_TORCH,
        cudnn.GPU_TOO_OLD_FOR_CUDNN,
        kernels.GPU_TOO_NEW_FOR_JIT,
        amd.AMD_GPU_UNSUPPORTED,
    ),
    trials.ALL_REDUCE_FAILED: (trials.GPU_P2P_BROKEN, trials.COMPUTATION_FAILED),
}
"""For a finding of a check, the findings that can cause it. It is shown as going with them."""

EXPLAINED_BY: dict[FindingType, tuple[FindingType, ...]] = {
    companions.COMPANION_MISMATCH: (install.TORCH_CPU_BUILD,),
    extensions.EXTENSION_CPU_BUILD: (
        install.TORCH_CPU_BUILD,
        extensions.EXTENSION_TORCH_ABI,
        extensions.EXTENSION_CUDA_MISMATCH,
    ),
    extensions.EXTENSION_CUDA_MISMATCH: (install.TORCH_CPU_BUILD,),
    kernels.GPU_TOO_NEW_FOR_JIT: (kernels.GPU_TOO_NEW_FOR_TORCH,),
    driver.CUDA_INIT_FAILED: (
        driver.DRIVER_LIBRARY_MISMATCH,
        driver_version.DRIVER_TOO_OLD,
        driver.DRIVER_UNRESPONSIVE,
    ),
    requirements.REQUIREMENT_CONFLICT: (companions.COMPANION_MISMATCH,),
    install.INSTALL_DAMAGED: (interpreters.TORCH_SHADOWED,),
    toolchain.NVCC_MISSING: (install.TORCH_CPU_BUILD,),
}
"""For a finding that an error text names, the findings that would explain that text better."""

UNNAMED_FAULTS = (bad_values.DEVICE_SIDE_ASSERT, bad_values.ILLEGAL_MEMORY_ACCESS)
"""A kernel's faults that do not say what was wrong: most often its data, but it may be its code."""

SPOIL_KERNELS = (extensions.EXTENSION_CUDA_MISMATCH, extensions.EXTENSION_TORCH_ABI)
"""The mismatches that let an extension load, and can then make its kernels fault."""

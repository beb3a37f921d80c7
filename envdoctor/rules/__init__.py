"""Pure functions from a Snapshot and the matrix to findings."""

from envdoctor.rules import companions, devices, driver, install, kernels, limits, toolchain

# In causal order: among findings of one severity, the earlier is the likelier root cause.
RULES = (
    driver.library_mismatch,
    driver.unresponsive,
    driver.missing,
    driver.cuda_init_failed,
    devices.hidden,
    install.shadowed,
    install.wrong_interpreter,
    install.damaged,
    install.missing,
    install.cpu_build,
    install.wrong_vendor,
    devices.no_usable_gpu,
    kernels.too_old,
    kernels.too_new,
    driver.too_old,
    kernels.too_new_for_jit,
    companions.mismatch,
    companions.numpy_abi,
    limits.probe_failed,
    limits.beyond_matrix,
    devices.mask_item_ignored,
    driver.minor_behind,
    toolchain.nvcc_missing,
    toolchain.nvcc_mismatch,
    toolchain.compiler_unsupported,
    toolchain.arch_list_rejected,
    limits.shm_too_small,
    limits.disk_full,
)
BY_ID = {rule.id: rule for rule in RULES}

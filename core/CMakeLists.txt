find_package(Threads REQUIRED)
if(NOT TARGET fmt::fmt)
  find_package(fmt REQUIRED)
endif()
find_package(PkgConfig REQUIRED)
pkg_check_modules(SLUICE_URING REQUIRED IMPORTED_TARGET liburing)
pkg_check_modules(SLUICE_HWLOC REQUIRED IMPORTED_TARGET hwloc>=2.5)
pkg_check_modules(SLUICE_CODECS REQUIRED IMPORTED_TARGET libdeflate libzstd zlib)
# Only the headers of these two are used.
pkg_check_modules(SLUICE_XXHASH REQUIRED libxxhash>=0.8)
if(NOT TARGET nlohmann_json::nlohmann_json)
  find_package(nlohmann_json REQUIRED)
endif()

# What the library calls. Whatever links its objects links these too.
add_library(sluice_engine_libraries INTERFACE)
target_link_libraries(sluice_engine_libraries INTERFACE Threads::Threads fmt::fmt PkgConfig::SLUICE_URING
                                                        PkgConfig::SLUICE_HWLOC PkgConfig::SLUICE_CODECS)

# One part of the library. None includes Kokkos, so the host compiler builds them whatever Kokkos
# needs. ci/include_order.py keeps each part from including a later one.
function(sluice_add_part name)
  add_library(${name} OBJECT ${ARGN})
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  # Without the first, GCC inlines no exported function into position-independent code. With the
  # second, the CPU unpacks values to the same bits as the kernels do.
  target_compile_options(${name} PRIVATE -fno-semantic-interposition -ffp-contract=off)
  target_include_directories(${name} PRIVATE include src ../kmod)
  target_include_directories(${name} SYSTEM PRIVATE ${SLUICE_XXHASH_INCLUDE_DIRS})
  target_compile_definitions(${name} PRIVATE FMT_DEPRECATED_HEAVY_CORE)
  target_link_libraries(${name} PRIVATE sluice_engine_libraries nlohmann_json::nlohmann_json)
  target_sources(sluice_core PRIVATE $<TARGET_OBJECTS:${name}>)
endfunction()

# All parts as one archive.
add_library(sluice_core STATIC)
add_library(Sluice::core ALIAS sluice_core)
set_target_properties(sluice_core PROPERTIES LINKER_LANGUAGE CXX)
target_compile_features(sluice_core PUBLIC cxx_std_20)
target_include_directories(sluice_core PUBLIC "$<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>")
target_link_libraries(sluice_core PRIVATE sluice_engine_libraries)

sluice_add_part(
  sluice_engine
  src/base/box_tree.cpp
  src/base/bulk_copy.cpp
  src/base/container.cpp
  src/base/descriptor.cpp
  src/base/layouts.cpp
  src/base/process.cpp
  src/base/topology.cpp
  src/base/worker_threads.cpp
  src/base/workers.cpp
  src/trace/trace_events.cpp
  src/trace/trace_file.cpp
  src/memory/buffer.cpp
  src/memory/copy_stream.cpp
  src/memory/device.cpp
  src/memory/device_context.cpp
  src/memory/exported_memory.cpp
  src/memory/fault_guard.cpp
  src/memory/pages.cpp
  src/memory/pinned_pages.cpp
  src/memory/pinned_pool.cpp
  src/memory/runtime.cpp
  src/memory/scratch.cpp
  src/memory/space.cpp
  src/codecs/checksum_by_avx2.cpp
  src/codecs/checksum_by_avx512.cpp
  src/codecs/checksums.cpp
  src/codecs/conversions.cpp
  src/codecs/deflate_stages.cpp
  src/codecs/device_stages.cpp
  src/codecs/host_stages.cpp
  src/codecs/kernel_check.cpp
  src/codecs/library_deflate.cpp
  src/nvme/admin.cpp
  src/nvme/arrival.cpp
  src/nvme/controller.cpp
  src/nvme/identify.cpp
  src/nvme/kmod_transport.cpp
  src/nvme/pci_device.cpp
  src/nvme/queue.cpp
  src/nvme/quirks.cpp
  src/nvme/registers.cpp
  src/nvme/status.cpp
  src/nvme/vfio_group.cpp
  src/nvme/vfio_transport.cpp
  src/nvme/software/software_admin.cpp
  src/nvme/software/software_controller.cpp
  src/nvme/software/software_data.cpp
  src/drive/drive.cpp
  src/drive/edge_locks.cpp
  src/drive/file.cpp
  src/drive/file_access.cpp
  src/drive/file_system.cpp
  src/drive/file_version.cpp
  src/drive/folder.cpp
  src/drive/nvme_drive.cpp
  src/drive/partial_files.cpp
  src/drive/peer_dma_check.cpp
  src/drive/replacement.cpp
  src/drive/thread_descriptors.cpp
  src/drive/truncation_canary.cpp
  src/drive/uring_queue.cpp
  src/storage/cache_validator.cpp
  src/storage/cached_bytes.cpp
  src/storage/canaries.cpp
  src/storage/change_watch.cpp
  src/storage/disk_activity.cpp
  src/storage/file_mapping.cpp
  src/storage/lookup_mapping.cpp
  src/storage/open_target.cpp
  src/storage/stale_pin_detector.cpp
  src/storage/set_labels.cpp
  src/storage/stripe_label.cpp
  src/storage/target_name.cpp
  src/storage/volume.cpp
  src/storage/volume_queues.cpp
  src/storage/write_events.cpp
  src/storage/write_ledger.cpp
  src/plan/planner.cpp
  src/plan/segment_list.cpp
  src/plan/segments.cpp
  src/plan/tuning.cpp
  src/execute/cached_source.cpp
  src/execute/checked_move.cpp
  src/execute/cpu_copy.cpp
  src/execute/device_copy.cpp
  src/execute/each_range.cpp
  src/execute/execution.cpp
  src/execute/packed_copies.cpp
  src/execute/plain.cpp
  src/execute/probe.cpp
  src/execute/queued.cpp
  src/execute/ring_memory.cpp
  src/execute/ring_pump.cpp
  src/execute/segment_queue.cpp
  src/execute/staged.cpp
  src/execute/staging_ring.cpp
  src/execute/sub_transfer.cpp
  src/execute/traced_request.cpp
  src/execute/vendor.cpp
  src/schedule/background_writes.cpp
  src/schedule/enqueue.cpp
  src/schedule/gate_pool.cpp
  src/schedule/job.cpp
  src/schedule/operation.cpp
  src/schedule/range_steps.cpp
  src/schedule/scheduler.cpp
  src/schedule/stream_gate.cpp
  src/schedule/stream_order.cpp
  src/api/finalizable.cpp
  src/api/names.cpp
  src/api/receipt.cpp
  src/api/registration.cpp
  src/api/request.cpp
  src/api/resources.cpp
  src/api/storage.cpp
  src/api/transfer.cpp)
set_source_files_properties(src/codecs/checksum_by_avx2.cpp src/codecs/checksum_by_avx512.cpp src/codecs/checksums.cpp
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64")
  set_source_files_properties(src/codecs/checksum_by_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
  # GCC 12 warns of its own intrinsics.
  set_source_files_properties(src/codecs/checksum_by_avx512.cpp PROPERTIES COMPILE_OPTIONS "-mavx512f;-w")
endif()

sluice_add_part(
  sluice_arrays
  src/formats/attributes.cpp
  src/formats/box_list.cpp
  src/formats/chunk_cache.cpp
  src/formats/chunk_grid.cpp
  src/formats/chunk_reader.cpp
  src/formats/description.cpp
  src/formats/formats.cpp
  src/formats/json.cpp
  src/formats/npy.cpp
  src/formats/npz.cpp
  src/formats/open_file.cpp
  src/formats/safetensors.cpp
  src/formats/safetensors_checksums.cpp
  src/formats/shards.cpp
  src/formats/words.cpp
  src/formats/zip.cpp
  src/arrays/array_file.cpp
  src/arrays/array_read.cpp
  src/arrays/read_in_parts.cpp
  src/arrays/array_span.cpp
  src/arrays/array_write.cpp
  src/arrays/batch.cpp
  src/arrays/batch_steps.cpp
  src/arrays/batch_transfer.cpp
  src/arrays/box_plan.cpp
  src/arrays/chunk_batch.cpp
  src/arrays/chunk_sink.cpp
  src/arrays/compression.cpp
  src/arrays/cpu_pipeline.cpp
  src/arrays/cpu_stages.cpp
  src/arrays/device_pipeline.cpp
  src/arrays/encoded_arrays.cpp
  src/arrays/view_matching.cpp
  src/arrays/pipeline.cpp
  src/arrays/stage_results.cpp
  src/arrays/stored_checksums.cpp
  src/arrays/tiling.cpp
  src/writers/added_views.cpp
  src/writers/array_settings.cpp
  src/writers/array_writer.cpp
  src/writers/chunk_snapshot.cpp
  src/writers/compressed_save.cpp
  src/writers/folder_lock.cpp
  src/writers/merge_boxes.cpp
  src/writers/collective_plan.cpp
  src/writers/collective_writer.cpp
  src/writers/local_part.cpp
  src/writers/rank_group.cpp
  src/writers/shared_faces.cpp
  src/writers/shared_file.cpp
  src/writers/snapshot.cpp
  src/writers/snapshot_block.cpp
  src/writers/step_files.cpp
  src/checkpoints/checkpoint.cpp
  src/checkpoints/checkpoint_folder.cpp
  src/checkpoints/collective_restore.cpp
  src/checkpoints/retention.cpp
  src/series/grid.cpp
  src/series/series.cpp
  src/series/series_index.cpp
  src/series/xdmf.cpp)

sluice_add_part(
  sluice_device_io
  src/device_io/cache_geometry.cpp
  src/device_io/cache_session.cpp
  src/device_io/cached_range.cpp
  src/device_io/kernel_rings.cpp
  src/device_io/kernel_session.cpp
  src/device_io/ring_servers.cpp
  src/device_io/watched_medium.cpp)

add_subdirectory(src/formats/hdf5)
set(sluice_hdf5_version ${sluice_hdf5_version} PARENT_SCOPE)

# The View API, which is all headers. Only a target that links to it needs Kokkos to exist.
add_library(sluice_kokkos INTERFACE)
add_library(Sluice::sluice ALIAS sluice_kokkos)
target_link_libraries(sluice_kokkos INTERFACE sluice_core Kokkos::kokkos)

# The internal headers, for the benchmark and the tests.
add_library(sluice_internal INTERFACE)
target_include_directories(sluice_internal INTERFACE src)
target_link_libraries(sluice_internal INTERFACE sluice_core fmt::fmt)

# Keeps fmt::format in <fmt/core.h> with fmt 12.2. In older versions that header compiles faster.
target_compile_definitions(sluice_internal INTERFACE FMT_DEPRECATED_HEAVY_CORE)

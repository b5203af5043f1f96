"""`justenough devices`."""

from justenough_jax._support import terminal
from justenough_jax.apps.cli.common import Device, Json, Seed
from justenough_jax.apps.cli.runtime import computing_on


def devices(seed: Seed = 0, device: Device = None, as_json: Json = False) -> None:
    """List the devices that the other commands would share their work among."""
    import jax

    from justenough_jax.devices import current

    with computing_on(device, cached=False):
        backend = current().platform
        own = jax.local_devices(backend=backend)
        memory = {each.id: (each.memory_stats() or {}).get("bytes_limit") for each in own}
        listed = [
            {
                "id": each.id,
                "kind": each.device_kind,
                "process": each.process_index,
                "memory_bytes": memory.get(each.id),
            }
            for each in jax.devices(backend)
        ]
    if as_json:
        print(terminal.to_json({"backend": backend, "jax": jax.__version__, "devices": listed}))
        return
    gibibytes = {number: f"{size / 2**30:.1f} GiB" for number, size in memory.items() if size}
    rows = [[x["id"], x["kind"], x["process"], gibibytes.get(x["id"], "–")] for x in listed]
    title = f"JAX {jax.__version__} computes on the {backend.upper()}"
    terminal.table(title, ["device", "kind", "process", "memory"], rows)

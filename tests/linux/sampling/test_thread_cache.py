from hmpd.linux.sampling.scanner import Thread
from hmpd.linux.sampling.thread_cache import ThreadCache
from tests.faults.episode import calm_kernel
from tests.faults.world import PRESENT, SHELL


def test_a_mask_is_no_longer_narrow_once_it_has_every_online_cpu():
    kernel, cpus = calm_kernel(), PRESENT - {5}
    task, cache = kernel.world.spawn(SHELL, "worker"), ThreadCache(kernel)
    kernel.world.set_mask(task, cpus, "user")
    thread, seen = Thread(task.tid, kernel.stat(task.tid, task.tid)), []
    for online in (PRESENT, cpus):
        kernel.world.set_online(online)
        cache.begin(kernel.now_ns(), online)
        seen.append(cache.affinity(task.tid, thread).unrestricted)
    assert seen == [False, True]

# shellcheck shell=bash
# A one-node Slurm with four simulated GPUs, in a throwaway root with a network of its own.
# shellcheck disable=SC2154  # the caller sets work, inputs and cuda_dir

start_slurm() {
    local node number
    node=$(hostname --short)
    # Slurm wants a device file for each. These are copies of /dev/null.
    for number in 0 1 2 3; do mknod /var/gpu$number c 1 3; done
    echo 'Name=gpu File=/var/gpu[0-3] Flags=nvidia_gpu_env' >/etc/slurm/gres.conf
    echo 'CgroupPlugin=disabled' >/etc/slurm/cgroup.conf
    cat >/etc/slurm/slurm.conf <<END
ClusterName=test
SlurmctldHost=$node(127.0.0.1)
SlurmUser=root
StateSaveLocation=/var/spool/slurmctld
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
GresTypes=gpu
SlurmdParameters=config_overrides
NodeName=$node NodeAddr=127.0.0.1 CPUs=8 Gres=gpu:4
PartitionName=test Nodes=ALL Default=YES MaxTime=5
END
    mkdir -p /run/munge /var/spool/slurm{d,ctld}
    munged --force --syslog
    slurmctld
    slurmd
    timeout 60 srun true
}

# script_under HEADING: the commands in that section of docs/slurm.md, as a job script.
script_under() {
    echo '#!/bin/bash -e'
    awk -v heading="## $1" '/^## / { inside = $0 == heading } inside && sub(/^    /, "")' \
        "$source_dir/docs/slurm.md"
}

# expect_of_job PATTERN SBATCH_OPTION...: of the script on standard input.
expect_of_job() {
    timeout 300 sbatch --wait --output=job.out --nodes=1 --ntasks-per-node=4 "${@:2}" ||
        die "the job failed: $(cat job.out)"
    grep -E "$1" job.out || die "the job did not print '$1', but: $(cat job.out)"
}

try_slurm() {
    start_slurm
    compile_allreduce solver
    export LD_LIBRARY_PATH=$inputs/simulator ONC_SIM_DEVICES=4 OMPI_MCA_btl=self,sm \
        OMPI_MCA_mpi_yield_when_idle=1 PRTE_MCA_hwloc_default_binding_policy=none
    local all=--gpus-per-node=4
    script_under "With srun" | expect_of_job ': correct'
    script_under "With mpirun" | expect_of_job ': correct' $all
    script_under "Checking a job's layout" | expect_of_job '4 MiB nccl' $all
    script_under "A report from a batch job" | expect_of_job 'Allreduce +shared' $all
    printf '#!/bin/sh\nsrun --mpi=pmix ompi-nccl run --report ./solver\n' |
        expect_of_job 'srun started this once for each rank' $all

    # No cgroup can hide a simulated GPU, so the simulator is told which one Slurm has bound.
    # shellcheck disable=SC2016
    printf '#!/bin/sh\nONC_SIM_CGROUP=$CUDA_VISIBLE_DEVICES exec "$@"\n' >confine
    chmod +x confine
    printf '#!/bin/sh\n! srun --mpi=pmix ./confine ompi-nccl doctor\n' |
        expect_of_job 'a device cgroup keeps ranks 0-3' --gpus-per-task=1
    grep '4 MiB nccl' job.out || die "NCCL did not recover: $(cat job.out)"
}

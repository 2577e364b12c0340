#!/usr/bin/env bash
# A mock of run.pl, which likewise does not quote its arguments.
# It logs each job to $JOBS_RUN, and fails the jobs that match the regular expression $FAIL_JOB.
range=${1#JOB=} log=$2
shift 2
status=0
for job in $(seq "${range%:*}" "${range#*:}"); do
  echo "${log//JOB/$job}" >>"$JOBS_RUN"
  if [[ $job =~ ^(${FAIL_JOB:-none})$ ]]; then
    status=1
  else
    bash -c "mkdir -p ${log%/*} && ${*//JOB/$job} >${log//JOB/$job} 2>&1" || status=1
  fi
done
exit $status

# One night in four parts, for Kubernetes 1.29 or later.
# Set the image and FIRST_SEED, and give the cluster a ReadWriteMany claim called shardstorm-results.
# Each night's job gets a new name, so start it with `create`, and not with `apply`:
#
#   kubectl create -f deploy/kubernetes-job.yaml
#
# Once the job is complete, from anywhere that has that volume:
#
#   shardstorm merge /results/FIRST_SEED/part-* --out /results/FIRST_SEED/night
apiVersion: batch/v1
kind: Job
metadata:
  generateName: shardstorm-nightly-
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 8
  # A new pod waits until the old one has ended, since both would write to one folder.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      # An eviction or a preemption is not the job's fault, and does not count toward the limit.
      - action: Ignore
        onPodConditions:
          - { type: DisruptionTarget, status: "True" }
      # Bad input would be just as bad on another try.
      - action: FailJob
        onExitCodes: { containerName: part, operator: In, values: [2] }
  template:
    spec:
      restartPolicy: Never
      # After SIGTERM, runs get 2 seconds. The rest is for writing a partial report to the volume.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
      containers:
        - name: part
          image: shardstorm:0.1.0
          env:
            - name: FIRST_SEED
              value: "1000000"
            - name: PARTS
              value: "4"
          command: [sh, -c]
          # A pod that is evicted resumes from its checkpoint. Exit 1 is a verdict, which is left to
          # the merge. The shell is process 1, so it has to pass SIGTERM on.
          args:
            - |
              part=$((JOB_COMPLETION_INDEX + 1))
              shardstorm nightly --budget 2h --part "$part/$PARTS" --first-seed "$FIRST_SEED" \
                --out "/results/$FIRST_SEED/part-$part" --resume &
              child=$!
              trap 'kill -TERM $child; wait $child; exit 130' TERM
              wait $child
              code=$?
              [ $code -eq 1 ] || exit $code
          resources:
            requests: { cpu: "2", memory: 1Gi }
            limits: { cpu: "2", memory: 2Gi }
          volumeMounts:
            - name: results
              mountPath: /results
      volumes:
        - name: results
          persistentVolumeClaim:
            claimName: shardstorm-results
